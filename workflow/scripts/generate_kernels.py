from frame import job

from gemmsmith.pipeline.steps.kernels import generate_kernels
from gemmsmith.pipeline.steps.work import Work

with job(snakemake) as plan:
    generate_kernels(Work(plan, snakemake.wildcards.stem), int(snakemake.wildcards.round))
