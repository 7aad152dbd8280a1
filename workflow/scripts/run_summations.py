from frame import job

from gemmsmith.pipeline.steps.sweep import run_summations
from gemmsmith.pipeline.steps.work import Work

with job(snakemake) as plan:
    run_summations(Work(plan, snakemake.wildcards.stem))
