from frame import job

from gemmsmith.pipeline.steps.fork import fork_solutions
from gemmsmith.pipeline.steps.work import Work

with job(snakemake) as plan:
    fork_solutions(Work(plan, snakemake.wildcards.stem))
