rule run_benchmarks:
    """Checks, then times, on one device. The journal is no output, so that a failure never deletes it."""
    input:
        unpack(settings_files(kinds.Searching)),
        toolchain=made("toolchain"),
        space=made("space"),
        generated=rounds_so_far("generated"),
        compiled=rounds_so_far("compiled"),
        timed=earlier_rounds("timed"),
    output:
        timed=CHAIN.timed("{round}", "{part}"),
    log:
        OUT.log("run_benchmarks", "{stem}", "{round}", "{part}"),
    params:
        settings=settings(kinds.Searching),
        lib=beside("lib"),
        journal=journal,
    priority: 1
    threads: benchmark_threads
    resources:
        device=devices,
        gpu=gpus,
        slurm_extra=whole_node,
    conda:
        ENV
    script:
        "../scripts/run_benchmarks.py"


rule check_winners:
    """The smallest kernel set within the tolerance, of kernels that are right at their edge sizes."""
    input:
        unpack(settings_files(kinds.Selecting)),
        toolchain=made("toolchain"),
        space=made("space"),
        generated=made("generated"),
        compiled=made("compiled"),
        timed=made("timed"),
    output:
        checked=CHAIN.checked,
    log:
        OUT.log("check_winners", "{stem}"),
    params:
        settings=settings(kinds.Selecting),
        lib=beside("lib"),
        journal=journal,
    priority: 1
    threads: benchmark_threads
    resources:
        device=devices,
        gpu=gpus,
        slurm_extra=whole_node,
    conda:
        ENV
    script:
        "../scripts/check_winners.py"


rule collect_benchmarks:
    """Every round's times, in Tensile's CSV layout."""
    input:
        unpack(settings_files(kinds.Selecting)),
        toolchain=made("toolchain"),
        space=made("space"),
        generated=made("generated"),
        compiled=made("compiled"),
        timed=made("timed"),
        checked=made("checked"),
    output:
        benchmark=CHAIN.benchmark,
    log:
        OUT.log("collect_benchmarks", "{stem}"),
    params:
        settings=settings(kinds.Selecting),
        rejected=beside("rejected"),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/collect_benchmarks.py"


rule select_solutions:
    """The logic file of the checked winners, with tile-aware selection."""
    input:
        unpack(settings_files(kinds.Selecting)),
        toolchain=made("toolchain"),
        space=made("space"),
        timed=made("timed"),
        checked=made("checked"),
    output:
        logic=CHAIN.logic,
        chosen=CHAIN.chosen,
    log:
        OUT.log("select_solutions", "{stem}"),
    params:
        settings=settings(kinds.Selecting),
        rejected=beside("rejected"),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/select_solutions.py"
