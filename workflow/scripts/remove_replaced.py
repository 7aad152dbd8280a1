from frame import job

from gemmsmith.pipeline.steps.replaced import remove_replaced

with job(snakemake) as step:
    remove_replaced(step)
