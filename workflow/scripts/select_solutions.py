from frame import job

from gemmsmith.pipeline.steps.winners import select_solutions

with job(snakemake) as step:
    select_solutions(step)
