from frame import job

from gemmsmith.pipeline.steps.summary import write_summary
from gemmsmith.report import write_report

with job(snakemake) as plan:
    write_summary(plan)
    write_report(plan.tree.root)
