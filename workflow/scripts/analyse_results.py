from frame import job

from gemmsmith.pipeline.steps.tensile.folders import analyse_results

with job(snakemake) as step:
    analyse_results(step)
