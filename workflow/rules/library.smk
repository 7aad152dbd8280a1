rule build_library:
    """The master library and its code objects. Its folder is no output, since Snakemake would delete that first."""
    input:
        unpack(settings_files(kinds.Building)),
        finals=finals,
        swept=sweeps,
        analysed=analysis_if_wanted,
        toolchains=toolchains,
    output:
        listing=OUT.assembled,
    log:
        OUT.log("build_library"),
    params:
        settings=settings(kinds.Building),
        library=OUT.library,
        library_logic=OUT.library_logic,
        kept=kept("final"),
        kept_swept=kept("swept"),
    threads: compile_threads
    conda:
        ENV
    script:
        "../scripts/build_library.py"


rule check_library:
    """LibraryClient: checks and times each size through the library's selection."""
    input:
        unpack(settings_files(kinds.Checking)),
        assembled=OUT.assembled,
        finals=finals,
        toolchains=toolchains,
    output:
        results=OUT.client_results,
    log:
        OUT.log("check_library"),
    params:
        settings=settings(kinds.Checking),
        library=OUT.library,
        library_logic=OUT.library_logic,
        journal=OUT.journal,
    threads: benchmark_threads
    resources:
        device=devices,
        gpu=gpus,
        slurm_extra=whole_node,
    conda:
        ENV
    script:
        "../scripts/check_library.py"
