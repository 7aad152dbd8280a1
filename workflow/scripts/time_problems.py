from frame import job

from gemmsmith.pipeline.steps.quicktune.results import time_problems

with job(snakemake) as step:
    time_problems(step)
