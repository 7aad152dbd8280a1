"""The run as Snakemake sees it, and each job's frame."""
