from frame import job

from gemmsmith.pipeline.steps.sweep import run_summations

with job(snakemake) as step:
    run_summations(step)
