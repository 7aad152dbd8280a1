from frame import job

from gemmsmith.pipeline.steps.checks import check_winners

with job(snakemake) as step:
    check_winners(step)
