from frame import job

from gemmsmith.pipeline.steps.winners import select_solutions
from gemmsmith.pipeline.steps.work import Work

with job(snakemake) as plan:
    select_solutions(Work(plan, snakemake.wildcards.stem))
