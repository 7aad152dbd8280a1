from frame import job

from gemmsmith.pipeline.steps.library import check_library

with job(snakemake) as step:
    check_library(step)
