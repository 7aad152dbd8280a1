rule report:
    """One self-contained page, and the table that the run ends with."""
    input:
        unpack(settings_files(kinds.Reporting)),
        unpack(every_chain),
        problems=problems_if_wanted,
    output:
        page=OUT.report,
        summary=OUT.summary,
    log:
        OUT.log("report"),
    params:
        settings=settings(kinds.Reporting),
        comparison=OUT.comparison,
    localrule: True
    conda:
        ENV
    script:
        "../scripts/report.py"
