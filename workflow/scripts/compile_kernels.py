from frame import job

from gemmsmith.pipeline.steps.kernels import compile_kernels
from gemmsmith.pipeline.steps.work import Work

with job(snakemake) as plan:
    compile_kernels(
        Work(plan, snakemake.wildcards.stem),
        int(snakemake.wildcards.round),
        int(snakemake.wildcards.shard),
        snakemake.threads,
    )
