from frame import job

from gemmsmith.pipeline.steps.models import fit_models

with job(snakemake) as step:
    fit_models(step)
