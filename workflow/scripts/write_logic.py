from frame import job

from gemmsmith.pipeline.steps.models import write_logic

with job(snakemake) as step:
    write_logic(step)
