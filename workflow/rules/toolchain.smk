rule validate_toolchain:
    """Compilers and their versions. The device is probed where the benchmark runs."""
    input:
        unpack(settings_files(kinds.Validating)),
    output:
        toolchain=OUT.toolchain("{arch}"),
    log:
        OUT.log("validate_toolchain", "{arch}"),
    params:
        settings=settings(kinds.Validating),
    conda:
        ENV
    script:
        "../scripts/validate_toolchain.py"
