rule time_problems:
    """The baseline and the tuned time of each problem. Each outcome is kept as it arrives, and is not taken again."""
    input:
        unpack(settings_files(kinds.Quicktuning)),
        unpack(every_chain),
        assembled=library_if_wanted,
    output:
        **BENCH_FILES if RUN.settings.drives_bench else {},
        problems=OUT.timed_problems,
    log:
        OUT.log("time_problems"),
    params:
        settings=settings(kinds.Quicktuning),
        library=OUT.library,
        problems=OUT.problems,
        comparison=OUT.comparison,
    threads: benchmark_threads
    resources:
        device=devices,
        gpu=gpus,
        slurm_extra=whole_node,
    conda:
        ENV
    script:
        "../scripts/time_problems.py"


rule write_tuning_result:
    """tuning_result.csv, the time saved, and for hipBLASLt its override file."""
    input:
        unpack(settings_files(kinds.StepSettings)),
        problems=OUT.timed_problems,
    output:
        table=OUT.tuning_result,
        savings=OUT.savings,
    log:
        OUT.log("write_tuning_result"),
    params:
        settings=settings(kinds.StepSettings),
    localrule: True
    conda:
        ENV
    script:
        "../scripts/write_tuning_result.py"
