from frame import job

from gemmsmith.pipeline.steps.kernels import generate_kernels

with job(snakemake) as step:
    generate_kernels(step, int(snakemake.wildcards.round))
