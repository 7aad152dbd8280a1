from frame import job

from gemmsmith.pipeline.steps.shipping import check_library

with job(snakemake) as plan:
    check_library(plan)
