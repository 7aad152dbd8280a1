from frame import job

from gemmsmith.pipeline.steps.quicktune.results import write_tuning_result

with job(snakemake) as plan:
    write_tuning_result(plan)
