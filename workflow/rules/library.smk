rule build_library:
    """The master library and its code objects."""
    input:
        unpack(settings_files(kinds.Building)),
        finals=finals,
        swept=sweeps,
        analysed=analysis_if_wanted,
        toolchains=toolchains,
    output:
        library=directory(OUT.library),
    log:
        OUT.log("build_library"),
    params:
        settings=settings(kinds.Building),
        library_logic=OUT.library_logic,
    threads: compile_threads
    conda:
        ENV
    script:
        "../scripts/build_library.py"


rule check_library:
    """LibraryClient: checks and times each size through the library's selection."""
    input:
        unpack(settings_files(kinds.Checking)),
        library=OUT.library,
        finals=finals,
        toolchains=toolchains,
    output:
        results=OUT.client_results,
    log:
        OUT.log("check_library"),
    params:
        settings=settings(kinds.Checking),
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
