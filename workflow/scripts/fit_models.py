from frame import job

from gemmsmith.pipeline.steps.models import fit_models
from gemmsmith.pipeline.steps.work import Work

with job(snakemake) as plan:
    fit_models(Work(plan, snakemake.wildcards.stem))
