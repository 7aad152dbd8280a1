from frame import job

from gemmsmith.pipeline.steps.kernels import compile_kernels

with job(snakemake) as step:
    compile_kernels(step, int(snakemake.wildcards.shard), snakemake.threads)
