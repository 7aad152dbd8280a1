from frame import job

from gemmsmith.pipeline.planning.toolchain import validate_toolchain

with job(snakemake) as plan:
    validate_toolchain(plan, snakemake.wildcards.arch)
