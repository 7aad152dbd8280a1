from frame import job

from gemmsmith.pipeline.steps.shipping import build_library

with job(snakemake) as plan:
    build_library(plan, snakemake.threads)
