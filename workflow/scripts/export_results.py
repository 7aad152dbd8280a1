from frame import job

from gemmsmith.pipeline.steps.tensile.folders import export_results

with job(snakemake) as plan:
    export_results(plan)
