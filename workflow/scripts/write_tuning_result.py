from frame import job

from gemmsmith.pipeline.steps.quicktune.results import write_tuning_result

with job(snakemake) as step:
    write_tuning_result(step)
