# The jobs' environment under `snakemake --sdm conda`. The C compiler is the machine's own.
channels:
  - conda-forge
dependencies:
  - python >=3.11,<3.14
  - filelock >=3.13
  - jinja2 >=3.1
  - ml_dtypes >=0.5,<0.7
  - msgpack-python >=1.0
  - msgspec >=0.19
  - numpy >=2.0
  - psutil >=5.9
  - pulp >=3.3.1,<4
  - pyelftools >=0.31
  - pyyaml >=6
  - ruamel.yaml >=0.18
  - scipy >=1.13
  - tabulate >=0.9
  - threadpoolctl >=3.5
  - pip
  - pip: # conda-forge has no rapidyaml, and the wheels are the compilers that were tested
      - nvidia-cuda-nvrtc>=13,<14
      - rapidyaml>=0.15,<0.16
      - triton==3.6.0
