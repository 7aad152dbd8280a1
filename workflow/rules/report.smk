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


rule remove_replaced:
    """What an earlier, different input left goes last, so that a run that fails costs no results."""
    input:
        unpack(settings_files(kinds.Replacing)),
        results=results,
        analysed=analysis_if_wanted,
    output:
        removed=OUT.removed,
    log:
        OUT.log("remove_replaced"),
    params:
        settings=settings(kinds.Replacing),
        out=OUT.root,
    localrule: True
    conda:
        ENV
    script:
        "../scripts/remove_replaced.py"
