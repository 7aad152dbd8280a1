rule fork_solutions:
    """The candidates, and each rejection with its reason."""
    input:
        unpack(settings_files(kinds.Forking)),
        toolchain=made("toolchain"),
    output:
        solutions=CHAIN.solutions,
        rejected=CHAIN.rejected,
        space=CHAIN.space,
    log:
        OUT.log("fork_solutions", "{stem}"),
    params:
        settings=settings(kinds.Forking),
        source=beside("source"),
        lib=beside("lib"),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/fork_solutions.py"


rule generate_kernels:
    """Proposes a round's solutions, and writes their source to source/."""
    input:
        unpack(settings_files(proposing)),
        toolchain=made("toolchain"),
        space=made("space"),
        generated=earlier_rounds("generated"),
        timed=earlier_rounds("timed"),
    output:
        generated=CHAIN.generated("{round}"),
    log:
        OUT.log("generate_kernels", "{stem}", "{round}"),
    params:
        settings=settings(proposing),
        source=beside("source"),
        journals=beside("data"),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/generate_kernels.py"


rule compile_kernels:
    """Compiles one shard of a round's sources to lib/."""
    input:
        unpack(settings_files(kinds.Compiling)),
        toolchain=made("toolchain"),
        generated=[CHAIN.generated("{round}")],
    output:
        compiled=CHAIN.compiled("{round}", "{shard}"),
    log:
        OUT.log("compile_kernels", "{stem}", "{round}", "{shard}"),
    params:
        settings=settings(kinds.Compiling),
        source=beside("source"),
        lib=beside("lib"),
    threads: compile_threads
    conda:
        ENV
    script:
        "../scripts/compile_kernels.py"
