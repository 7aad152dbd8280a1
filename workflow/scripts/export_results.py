from frame import job

from gemmsmith.pipeline.steps.tensile.folders import export_results

with job(snakemake) as step:
    export_results(step)
