version: 1
generator: gemmsmith 0.1.0
checksum: a1bf021103011f2c0642c0f3115ad5be49e6e3ba9cd5eb306af1f424031af110
solutions:
- index: 0
  name: MT64x8x128_W4_PGR5_GSU1_WGM8_SK2_DL1_SO1_cuda
  parameters:
    family: cuda
    tile_m: 64
    tile_n: 8
    depth_u: 128
    waves: 4
    instruction: 0
    stages: 6
    split_k: 1
    stream_k: 2
    group: 8
    options:
      DependentLaunch: 1
      SwapOperands: 1
  code:
  - role: gemm
    symbol: gemm
    path: code/MT64x8x128_W4_PGR5_GSU1_WGM0_SO1_cuda.5dc2b8628dd5.cubin
    sha256: 5dc2b8628dd5fe43bfe124fc2c205b699f287c2cfcdb3dea650a0218456437c9
    threads: 160
    shared: 110704
    registers: 70
    spills: 0
  - role: repack
    symbol: repack
    path: code/repack_cuda.4028ccea4492.cubin
    sha256: 4028ccea44924f9cb464b7d8de4520a3d3e209c97bcb9b79c42b30c7f1712955
    threads: 256
    shared: 0
    registers: 28
    spills: 0
  model:
    LinearModel:
      slope: 0.017955771646107788
      intercept: 5.165662745504962
      max: 555656.2287067504
    TileModel:
      tile_m: 64
      tile_n: 8
      depth_u: 128
      split_k: 1
      slots: 132
      shared: 0.8857252832973561
      launch: 2.2622514156461006e-06
      per_wave: 6.663831059894625e-07
      per_step: 2.9682626129543745e-07
      per_input: 6.608890620069575e-13
      per_output: 3.160260847714377e-13
      in_turn: 0.0
    MacroTile0: 64
    MacroTile1: 8
    DepthU: 128
    GlobalSplitU: 1
- index: 1
  name: MT256x64x64_W4_PGR4_GSU1_WGM8_CN2_DL2_OE1_cuda
  parameters:
    family: cuda
    tile_m: 256
    tile_n: 64
    depth_u: 64
    waves: 4
    instruction: 0
    stages: 5
    split_k: 1
    stream_k: 0
    group: 8
    options:
      ClusterN: 2
      DependentLaunch: 2
      OverlapEpilogue: 1
  code:
  - role: gemm
    symbol: gemm
    path: code/MT256x64x64_W4_PGR4_GSU1_WGM0_CN2_OE1_cuda.1a9777f0f71d.cubin
    sha256: 1a9777f0f71d5c45e7006c36d6933b1d175214743f54e24040b687df75f45471
    threads: 160
    shared: 229472
    registers: 254
    spills: 0
  - role: repack
    symbol: repack
    path: code/repack_cuda.4028ccea4492.cubin
    sha256: 4028ccea44924f9cb464b7d8de4520a3d3e209c97bcb9b79c42b30c7f1712955
    threads: 256
    shared: 0
    registers: 28
    spills: 0
  model:
    LinearModel:
      slope: 0.0017636752460484914
      intercept: 0.5301638438096119
      max: 555656.2287067504
    TileModel:
      tile_m: 256
      tile_n: 64
      depth_u: 64
      split_k: 1
      slots: 132
      shared: 0.3496594056132409
      launch: 1.5940413855830405e-06
      per_wave: 2.2210805121349885e-06
      per_step: 4.5907232233462095e-07
      per_input: 7.477434649077612e-13
      per_output: 2.3488347023741765e-13
      in_turn: 0.0
    MacroTile0: 256
    MacroTile1: 64
    DepthU: 64
    GlobalSplitU: 1
- index: 2
  name: MT64x8x128_W4_PGR5_GSU1_WGM8_DL2_SO1_cuda
  parameters:
    family: cuda
    tile_m: 64
    tile_n: 8
    depth_u: 128
    waves: 4
    instruction: 0
    stages: 6
    split_k: 1
    stream_k: 0
    group: 8
    options:
      DependentLaunch: 2
      SwapOperands: 1
  code:
  - role: gemm
    symbol: gemm
    path: code/MT64x8x128_W4_PGR5_GSU1_WGM0_SO1_cuda.5dc2b8628dd5.cubin
    sha256: 5dc2b8628dd5fe43bfe124fc2c205b699f287c2cfcdb3dea650a0218456437c9
    threads: 160
    shared: 110704
    registers: 70
    spills: 0
  - role: repack
    symbol: repack
    path: code/repack_cuda.4028ccea4492.cubin
    sha256: 4028ccea44924f9cb464b7d8de4520a3d3e209c97bcb9b79c42b30c7f1712955
    threads: 256
    shared: 0
    registers: 28
    spills: 0
  model:
    LinearModel:
      slope: 0.01795724833148652
      intercept: 5.154407068858976
      max: 555656.2287067504
    TileModel:
      tile_m: 64
      tile_n: 8
      depth_u: 128
      split_k: 1
      slots: 132
      shared: 0.4515120817342333
      launch: 1.2363544705317795e-06
      per_wave: 6.916498842399983e-07
      per_step: 2.927441072868856e-07
      per_input: 6.4333440475033e-13
      per_output: 8.295940043551371e-13
      in_turn: 0.0
    MacroTile0: 64
    MacroTile1: 8
    DepthU: 128
    GlobalSplitU: 1
- index: 3
  name: MT64x64x32_W4_PGR1_GSU1_WGM8_U7_WO1_triton
  parameters:
    family: triton
    tile_m: 64
    tile_n: 64
    depth_u: 32
    waves: 4
    instruction: 0
    stages: 2
    split_k: 1
    stream_k: 0
    group: 8
    options:
      Unaligned: 7
      WideOffsets: 1
  code:
  - role: gemm
    symbol: gemm
    path: code/gemm_MT64x64x32_W4_PGR1_tile_88b3c841f0.abe05180c431.cubin
    sha256: abe05180c4315ed99752e4bb15b6628234087227d580dc8b699d9db9490af5f5
    threads: 128
    shared: 8192
    registers: 128
    spills: 0
  model:
    LinearModel:
      slope: 0.01268598683743217
      intercept: 0.5863537641600682
      max: 555656.2287067504
    TileModel:
      tile_m: 64
      tile_n: 64
      depth_u: 32
      split_k: 1
      slots: 132
      shared: 0.001835620898829185
      launch: 5.432052531230919e-06
      per_wave: 2.2802850239605045e-08
      per_step: 5.090669856439707e-07
      per_input: 1.3375924466388947e-12
      per_output: 1.7005065685083583e-12
      in_turn: 0.0
    MacroTile0: 64
    MacroTile1: 64
    DepthU: 32
    GlobalSplitU: 1
- index: 4
  name: MT64x64x32_W4_PGR1_GSU1_WGM8_U7_WO1_triton
  parameters:
    family: triton
    tile_m: 64
    tile_n: 64
    depth_u: 32
    waves: 4
    instruction: 0
    stages: 2
    split_k: 1
    stream_k: 0
    group: 8
    options:
      Unaligned: 7
      WideOffsets: 1
  code:
  - role: gemm
    symbol: gemm
    path: code/gemm_MT64x64x32_W4_PGR1_tile_88b3c841f0.abe05180c431.cubin
    sha256: abe05180c4315ed99752e4bb15b6628234087227d580dc8b699d9db9490af5f5
    threads: 128
    shared: 8192
    registers: 128
    spills: 0
  model: {}
library:
- source: sm_90_Cijk_Alik_Bljk_BBS_BH_BiasB_AS.yaml
  arch: sm_90
  problem:
    a: bf16
    b: bf16
    mac_a: bf16
    mac_b: bf16
    dest: bf16
    compute: f32
    trans_a: true
    trans_b: false
    conj_a: false
    conj_b: false
    batched: true
    use_beta: true
    bias: 1
    bias_types: [bf16]
    activation: true
    scale_ab: ''
    scale_cd: false
    alpha_vector: 0
    aux: null
    amax: false
  rows:
  - - [1024, 8, 1, 4096]
    - 0
    - 10918.50996568085
  - - [2048, 1024, 1, 512]
    - 1
    - 283000.98707379954
  - - [165, 200, 1, 123]
    - 2
    - 3151.8614339032342
  rule: Equality
  timing: modelled
  compute_units: 0
  isa: ''
  solutions: [0, 1, 2, 3, 4]
