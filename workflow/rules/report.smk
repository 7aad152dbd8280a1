rule race_peer:
    """The heaviest shapes against what runs them today, so that a run ends with its gain."""
    input:
        unpack(settings_files(kinds.Racing)),
        unpack(every_chain),
        assembled=library_if_wanted,
    output:
        raced=OUT.raced,
    log:
        OUT.log("race_peer"),
    params:
        settings=settings(kinds.Racing),
        library=OUT.library,
    threads: benchmark_threads
    resources:
        device=devices,
    conda:
        ENV
    script:
        "../scripts/race_peer.py"


rule report:
    """One self-contained page, and the table that the run ends with."""
    input:
        unpack(settings_files(kinds.Reporting)),
        unpack(every_chain),
        problems=problems_if_wanted,
        raced=race_if_wanted,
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
