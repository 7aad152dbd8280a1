from frame import job

from gemmsmith.pipeline.steps.benchmark import run_benchmarks
from gemmsmith.pipeline.steps.work import Work

with job(snakemake) as plan:
    run_benchmarks(Work(plan, snakemake.wildcards.stem), int(snakemake.wildcards.round), int(snakemake.wildcards.part))
