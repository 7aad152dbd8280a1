rule analyse_results:
    """LibraryLogic alone: logic files from an existing 2_BenchmarkData."""
    input:
        unpack(settings_files(kinds.Analysing)),
    output:
        listing=OUT.analysed,
    log:
        OUT.log("analyse_results"),
    params:
        settings=settings(kinds.Analysing),
        benchmark_data=OUT.benchmark_data,
        library_logic=OUT.library_logic,
        final=OUT.final,
        written=OUT.written,
    localrule: True
    conda:
        ENV
    script:
        "../scripts/analyse_results.py"


rule export_results:
    """The results under Tensile's folder names."""
    input:
        unpack(settings_files(kinds.Reporting)),
        unpack(every_chain),
        assembled=library_if_wanted,
    output:
        listing=OUT.exported,
    log:
        OUT.log("export_results"),
    params:
        settings=settings(kinds.Reporting),
        benchmark_data=OUT.benchmark_data,
        library_logic=OUT.library_logic,
        library=OUT.library,
        client_library=OUT.client_library,
    localrule: True
    conda:
        ENV
    script:
        "../scripts/export_results.py"
