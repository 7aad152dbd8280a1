from frame import job

from gemmsmith.report.built import stop_before_timing

with job(snakemake) as step:
    stop_before_timing(step)
