# The defaults. Override them with `--config KEY=VALUE` or `--configfile`; docs/configuration.md explains each.

# What to tune
arch: auto # the GPU found, else host; several names are separated by commas
tuning: null # Tensile configs, shape CSVs, GEMM logs or models' configs, or a folder; null is examples/shapes.csv
sizes: null # the size list of a config in Tensile's alternate format
dtype: auto # for shapes that name no type: bf16, or f32 on the host
order: auto # of a table's M, N and K: blas (n counts tokens), or torch (M does)
tokens: auto # for a model's config.json: counts and ranges, with commas; auto is 1..8192
tensor_parallel: 1 # for a model's config.json: the devices that share each layer
global_parameters: [] # KEY=VALUE, over a Tensile config's own
sections: all # `config` runs only the sections that a Tensile config has
outdir: results

# Existing logic files, in place of `tuning`
logic: null
models: true # false builds their library and fits nothing
benchmark_csv: null
prebuilt_client: null

# Tensile's own kernels, in place of gemmsmith's. `prebuilt_client` times them
tensile: null # a checkout or installation of TensileLite or Tensile
tensile_logic: null # logic files whose solutions compete; null is those of that hipBLASLt checkout
retune: null # a logic file or folder whose solutions alone are timed on the sizes in `tuning`

# Search
timing: auto # measured, modelled, or measured wherever the device is present
search: auto # guided or exhaustive
budget: auto # seconds of device time
tolerance: auto # 0.02 for shapes and logs, 0 for Tensile configs
max_kernels: 0 # in each logic file; 0 is as many as the tolerance needs
families: [] # of triton, cuda and host; none means all that build for the architecture
seed: 0
race: true # a measured run of shapes with no budget ends with a short race against their peer

# The sweep that models are fitted to
sweep_m: auto
sweep_n: auto
sweep_k: auto

# Building
c_compiler: cc
code_object_version: auto
library_format: auto # yaml or msgpack
dialect: auto # of the input files: classic, lite or lite5
cache: null # a folder of compiled kernels that runs may share; null is <outdir>/cache
no_cache: false # compile and measure everything again

# Machines
device: auto # GPU ordinals; several share the sizes
client_lock: null # a file that is locked around every benchmark
cluster: false # true under any remote executor: the submitting machine is not probed
cluster_cpus: 2 # of a compile job or a host benchmark on a cluster
shards: auto # compile jobs a round: 1, or 8 on a cluster
benchmark_jobs: auto # benchmark jobs a round: one a device
