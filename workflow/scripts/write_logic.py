from frame import job

from gemmsmith.pipeline.steps.models import write_logic
from gemmsmith.pipeline.steps.work import Work

with job(snakemake) as plan:
    write_logic(Work(plan, snakemake.wildcards.stem))
