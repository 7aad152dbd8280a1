from frame import job

from gemmsmith.pipeline.steps.collect import collect_benchmarks
from gemmsmith.pipeline.steps.work import Work

with job(snakemake) as plan:
    collect_benchmarks(Work(plan, snakemake.wildcards.stem))
