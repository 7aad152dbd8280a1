from frame import job

from gemmsmith.pipeline.steps.external.built import stop_before_timing

with job(snakemake) as step:
    stop_before_timing(step)
