from frame import job

from gemmsmith.pipeline.steps.sweep import import_summations

with job(snakemake) as step:
    import_summations(step)
