from frame import job

from gemmsmith.pipeline.steps.race import race_peer

with job(snakemake) as step:
    race_peer(step)
