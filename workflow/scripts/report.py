from frame import job

from gemmsmith.report.page import report

with job(snakemake) as step:
    report(step)
