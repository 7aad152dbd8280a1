rule fit_models:
    """A line through each solution's sweep, with its error."""
    input:
        unpack(settings_files(kinds.Sweeping)),
        logic=made("logic"),
        table=SWEEP_TABLE,
        swept=CHAIN.swept,
    output:
        models=CHAIN.models,
    log:
        OUT.log("fit_models", "{stem}"),
    params:
        settings=settings(kinds.Sweeping),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/fit_models.py"


rule write_logic:
    """The logic file with its models and provenance."""
    input:
        unpack(settings_files(kinds.Sweeping)),
        toolchain=made("toolchain"),
        space=made("space"),
        timed=made("timed"),
        logic=made("logic"),
        chosen=made("chosen"),
        swept=CHAIN.swept,
        models=CHAIN.models,
    output:
        own=CHAIN.own_final,
        final=CHAIN.final,
    log:
        OUT.log("write_logic", "{stem}"),
    params:
        settings=settings(kinds.Sweeping),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/write_logic.py"
