from frame import job

from gemmsmith.pipeline.steps.sweep import import_summations
from gemmsmith.pipeline.steps.work import Work

with job(snakemake) as plan:
    import_summations(Work(plan, snakemake.wildcards.stem))
