# snakemake --profile profiles/slurm --config arch=gfx942
# Benchmark jobs ask for one GPU, or for a whole node when the host is tuned. Compile jobs ask for CPUs alone.
# The short jobs in between run on the submitting machine, and wait in no queue.
executor: slurm
jobs: 64
configfile: cluster.yaml # timing=measured
retries: 3 # a pre-empted or cancelled job goes on from its journal
latency-wait: 60
slurm-status-command: squeue # needs no accounting database
slurm-init-seconds-before-status-checks: 2
seconds-between-status-checks: 2
slurm-no-account: true
default-resources:
  runtime: 240 # minutes
  mem_mb: 2000
set-resources:
  run_benchmarks: &benchmark
    mem_mb: 4000
    # slurm_partition: gpu
  check_winners: *benchmark
  run_summations: *benchmark
  check_library: *benchmark
