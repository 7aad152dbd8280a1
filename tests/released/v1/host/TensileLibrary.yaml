version: 1
generator: gemmsmith 0.1.0
checksum: 0c7d93145fdc5ea60cb146728abbb522bfc4475d0646867f7039f82e9ad8c049
solutions:
- index: 0
  name: MT6x8x1_W1_PGR0_GSU1_WGM1_BK256_BM4092_BN64_DE1_LA1_PB1_SO1_host
  parameters:
    family: host
    tile_m: 6
    tile_n: 8
    depth_u: 1
    waves: 1
    instruction: 0
    stages: 1
    split_k: 1
    stream_k: 0
    group: 1
    options:
      BlockK: 256
      BlockM: 4092
      BlockN: 64
      DotEdge: 1
      LookAhead: 1
      PackB: 1
      SwapOperands: 1
  code:
  - role: gemm
    symbol: gemmsmith_kernel
    path: code/outer_f32_portable_8x6.018f513b2b37.so
    sha256: 018f513b2b371b7edf73417b8f098c3fd05a4b719d7931c0657e044fc43e7dbe
    threads: 0
    shared: 0
    registers: 0
    spills: 0
  - role: edge
    symbol: gemmsmith_kernel
    path: code/edge_f32_portable_2x4.385f487a1a19.so
    sha256: 385f487a1a1969c6723829a2ab873bacf42b274f8bf5f8afeef0d9e1333971d2
    threads: 0
    shared: 0
    registers: 0
    spills: 0
  - role: driver
    symbol: gemmsmith_launch
    path: code/driver_f32_portable.e68adffd3094.so
    sha256: e68adffd3094ddd6e79e773ae33923e9102b2fbac0f465b0b367444d9e1f1fdf
    threads: 0
    shared: 0
    registers: 0
    spills: 0
  - role: pool
    symbol: gemmsmith_threads
    path: code/pool.80986c37243f.so
    sha256: 80986c37243fdaa6a7563b2cb2fc1cd383c07fea5a1e22d5cbcae919bd8a007f
    threads: 0
    shared: 0
    registers: 0
    spills: 0
  model:
    LinearModel:
      slope: 165.0876999200681
      intercept: 3293.548581431715
      max: 5.7578791012297135
    TileModel:
      tile_m: 6
      tile_n: 8
      depth_u: 1
      split_k: 1
      slots: 2
      shared: 0.11977896990028367
      launch: 2.4706790429465554e-06
      per_wave: 3.884794020581633e-07
      per_step: 2.1699058371400935e-08
      per_input: 2.7748182335372087e-10
      per_output: 5.578001423159756e-09
      in_turn: 1.0
    MacroTile0: 6
    MacroTile1: 8
    DepthU: 1
    GlobalSplitU: 1
- index: 1
  name: MT8x6x1_W1_PGR0_GSU1_WGM1_BK384_BM128_BN2730_LA1_PA1_host
  parameters:
    family: host
    tile_m: 8
    tile_n: 6
    depth_u: 1
    waves: 1
    instruction: 0
    stages: 1
    split_k: 1
    stream_k: 0
    group: 1
    options:
      BlockK: 384
      BlockM: 128
      BlockN: 2730
      LookAhead: 1
      PackA: 1
  code:
  - role: gemm
    symbol: gemmsmith_kernel
    path: code/outer_f32_portable_8x6.018f513b2b37.so
    sha256: 018f513b2b371b7edf73417b8f098c3fd05a4b719d7931c0657e044fc43e7dbe
    threads: 0
    shared: 0
    registers: 0
    spills: 0
  - role: driver
    symbol: gemmsmith_launch
    path: code/driver_f32_portable.e68adffd3094.so
    sha256: e68adffd3094ddd6e79e773ae33923e9102b2fbac0f465b0b367444d9e1f1fdf
    threads: 0
    shared: 0
    registers: 0
    spills: 0
  - role: pool
    symbol: gemmsmith_threads
    path: code/pool.80986c37243f.so
    sha256: 80986c37243fdaa6a7563b2cb2fc1cd383c07fea5a1e22d5cbcae919bd8a007f
    threads: 0
    shared: 0
    registers: 0
    spills: 0
  model:
    LinearModel:
      slope: 168.2540348675896
      intercept: 708.6486814022966
      max: 5.7578791012297135
    TileModel:
      tile_m: 8
      tile_n: 6
      depth_u: 1
      split_k: 1
      slots: 2
      shared: 0.11920292202211755
      launch: 4.718572661485335e-05
      per_wave: 1.1262171366180527e-07
      per_step: 1.1649777833564554e-08
      per_input: 1.543955956804292e-09
      per_output: 9.99385802980814e-10
      in_turn: 1.0
    MacroTile0: 8
    MacroTile1: 6
    DepthU: 1
    GlobalSplitU: 1
- index: 2
  name: MT8x6x1_W1_PGR0_GSU1_WGM1_BK384_BM128_BN2730_LA1_PA1_host
  parameters:
    family: host
    tile_m: 8
    tile_n: 6
    depth_u: 1
    waves: 1
    instruction: 0
    stages: 1
    split_k: 1
    stream_k: 0
    group: 1
    options:
      BlockK: 384
      BlockM: 128
      BlockN: 2730
      LookAhead: 1
      PackA: 1
  code:
  - role: gemm
    symbol: gemmsmith_kernel
    path: code/outer_f32_portable_8x6.018f513b2b37.so
    sha256: 018f513b2b371b7edf73417b8f098c3fd05a4b719d7931c0657e044fc43e7dbe
    threads: 0
    shared: 0
    registers: 0
    spills: 0
  - role: driver
    symbol: gemmsmith_launch
    path: code/driver_f32_portable.e68adffd3094.so
    sha256: e68adffd3094ddd6e79e773ae33923e9102b2fbac0f465b0b367444d9e1f1fdf
    threads: 0
    shared: 0
    registers: 0
    spills: 0
  - role: pool
    symbol: gemmsmith_threads
    path: code/pool.80986c37243f.so
    sha256: 80986c37243fdaa6a7563b2cb2fc1cd383c07fea5a1e22d5cbcae919bd8a007f
    threads: 0
    shared: 0
    registers: 0
    spills: 0
  model: {}
library:
- source: host_Cijk_Alik_Bljk_SB_Bias_AS.yaml
  arch: host
  problem:
    a: f32
    b: f32
    mac_a: f32
    mac_b: f32
    dest: f32
    compute: f32
    trans_a: true
    trans_b: false
    conj_a: false
    conj_b: false
    batched: true
    use_beta: true
    bias: 1
    bias_types: [f32]
    activation: true
    scale_ab: ''
    scale_cd: false
    alpha_vector: 0
    aux: null
    amax: false
  rows:
  - - [96, 8, 1, 64]
    - 0
    - 4.864573685305613
  - - [64, 8, 1, 96]
    - 0
    - 4.377944164678741
  rule: Equality
  timing: measured
  compute_units: 2
  isa: portable
  solutions: [0, 1, 2]
