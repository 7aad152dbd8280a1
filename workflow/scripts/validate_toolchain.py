from frame import job

from gemmsmith.pipeline.steps.toolchain import validate_toolchain

with job(snakemake) as step:
    validate_toolchain(step)
