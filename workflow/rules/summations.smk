rule run_summations:
    """Times each kept solution over the K sweep."""
    input:
        unpack(settings_files(kinds.Sweeping)),
        toolchain=made("toolchain"),
        space=made("space"),
        generated=made("generated"),
        compiled=made("compiled"),
        timed=made("timed"),
        logic=made("logic"),
        chosen=made("chosen"),
    output:
        table=SWEEP_TABLE,
        swept=CHAIN.swept,
    log:
        OUT.log("run_summations", "{stem}"),
    params:
        settings=settings(kinds.Sweeping),
        lib=beside("lib"),
        journal=journal,
        rejected=beside("rejected"),
    threads: benchmark_threads
    resources:
        device=devices,
        gpu=gpus,
        slurm_extra=whole_node,
    conda:
        ENV
    script:
        "../scripts/run_summations.py"
