from frame import job

from gemmsmith.pipeline.steps.collect import collect_benchmarks

with job(snakemake) as step:
    collect_benchmarks(step)
