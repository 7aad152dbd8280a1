rule stop_before_timing:
    """With no device or no client: what the user's Tensile has built and rejected, and how to go on."""
    input:
        unpack(settings_files(kinds.Reporting)),
        unpack(every_chain),
    output:
        summary=OUT.built,
    log:
        OUT.log("stop_before_timing"),
    params:
        settings=settings(kinds.Reporting),
        rejected=beside_each("rejected"),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/stop_before_timing.py"
