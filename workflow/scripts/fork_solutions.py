from frame import job

from gemmsmith.pipeline.steps.fork import fork_solutions

with job(snakemake) as step:
    fork_solutions(step)
