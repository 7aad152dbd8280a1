from frame import job

from gemmsmith.pipeline.steps.benchmark import run_benchmarks

with job(snakemake) as step:
    run_benchmarks(step, int(snakemake.wildcards.round), int(snakemake.wildcards.part))
