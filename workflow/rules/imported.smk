rule import_summations:
    """The K sweep of AMD's own kernels, from Tensile's client or its CSV."""
    input:
        unpack(settings_files(kinds.Sweeping)),
    output:
        table=SWEEP_TABLE,
        swept=CHAIN.swept,
    log:
        OUT.log("import_summations", "{stem}"),
    params:
        settings=settings(kinds.Sweeping),
        lib=beside("lib"),
        lock=beside("client_lock"),
    threads: benchmark_threads
    resources:
        device=devices,
        gpu=gpus,
        slurm_extra=whole_node,
    conda:
        ENV
    script:
        "../scripts/import_summations.py"
