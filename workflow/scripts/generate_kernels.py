from frame import job

from gemmsmith.pipeline.steps import kernels as own
from gemmsmith.pipeline.steps.external import kernels as external

with job(snakemake) as step:
    (external if step.settings.external else own).generate_kernels(step, int(snakemake.wildcards.round))
