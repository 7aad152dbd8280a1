from frame import job

from gemmsmith.pipeline.steps.library import build_library

with job(snakemake) as step:
    build_library(step, snakemake.threads)
