version: 1
generator: gemmsmith 0.1.0
checksum: f50211034b35056949b594b5922e2b3d228173b27708563b2df9f03555f44ad0
solutions:
- index: 0
  name: MT64x16x128_W4_PGR4_GSU8_WGM8_DL1_R1_triton
  parameters:
    family: triton
    tile_m: 64
    tile_n: 16
    depth_u: 128
    waves: 4
    instruction: 0
    stages: 5
    split_k: 8
    stream_k: 0
    group: 8
    options:
      DependentLaunch: 1
      Repack: 1
  code:
  - role: gemm
    symbol: gemm
    path: code/gemm_MT64x16x128_W4_PGR4_split_5e84632919.ec3fb4b41a55.cubin
    sha256: ec3fb4b41a558ea5c43c4290643c7ba867fc0c048df890474e29a569a9131cb7
    threads: 128
    shared: 102400
    registers: 48
    spills: 0
  - role: repack2
    symbol: repack
    path: code/repack2.68ff5d5af195.cubin
    sha256: 68ff5d5af195c773812897765f754762eec39903f168125534617d8c4754f723
    threads: 256
    shared: 0
    registers: 32
    spills: 0
  model:
    LinearModel:
      slope: 0.010960997194721147
      intercept: 17.092896949602398
      max: 575842.6744413197
    TileModel:
      tile_m: 64
      tile_n: 16
      depth_u: 128
      split_k: 8
      slots: 132
      shared: 0.9738747446719911
      launch: 4.108409760878438e-06
      per_wave: 4.466610290546822e-09
      per_step: 5.541792815400107e-07
      per_input: 6.686560020784668e-13
      per_output: 4.289887008047412e-12
      in_turn: 0.0
    MacroTile0: 64
    MacroTile1: 16
    DepthU: 128
    GlobalSplitU: 8
- index: 1
  name: MT128x128x64_W4_PGR2_GSU1_WGM8_DL1_ES4_R1_SO1_TMA2_triton
  parameters:
    family: triton
    tile_m: 128
    tile_n: 128
    depth_u: 64
    waves: 4
    instruction: 0
    stages: 3
    split_k: 1
    stream_k: 0
    group: 8
    options:
      DependentLaunch: 1
      EpilogueSlices: 4
      Repack: 1
      SwapOperands: 1
      TMA: 2
  code:
  - role: gemm
    symbol: gemm
    path: code/gemm_MT128x128x64_W4_PGR2_tile_3705e7e205.ab91ba33be82.cubin
    sha256: ab91ba33be82a012e4d2580d60a32d827adca70eaa200b02c2167a28006178c6
    threads: 128
    shared: 98360
    registers: 183
    spills: 0
  - role: repack2
    symbol: repack
    path: code/repack2.68ff5d5af195.cubin
    sha256: 68ff5d5af195c773812897765f754762eec39903f168125534617d8c4754f723
    threads: 256
    shared: 0
    registers: 32
    spills: 0
  model:
    LinearModel:
      slope: 0.0016949503555884879
      intercept: 0.6362950944558837
      max: 575842.6744413197
    TileModel:
      tile_m: 128
      tile_n: 128
      depth_u: 64
      split_k: 1
      slots: 132
      shared: 0.2525136012200116
      launch: 2.3316285515401933e-06
      per_wave: 1.1182096464327809e-06
      per_step: 4.748010652713924e-07
      per_input: 6.305930141295632e-13
      per_output: 1.347410398150759e-12
      in_turn: 0.0
    MacroTile0: 128
    MacroTile1: 128
    DepthU: 64
    GlobalSplitU: 1
- index: 2
  name: MT16x64x128_W4_PGR4_GSU2_WGM8_DL1_R1_SO1_TMA1_U4_triton
  parameters:
    family: triton
    tile_m: 16
    tile_n: 64
    depth_u: 128
    waves: 4
    instruction: 0
    stages: 5
    split_k: 2
    stream_k: 0
    group: 8
    options:
      DependentLaunch: 1
      Repack: 1
      SwapOperands: 1
      TMA: 1
      Unaligned: 4
  code:
  - role: gemm
    symbol: gemm
    path: code/gemm_MT16x64x128_W4_PGR4_split_ae4749dc63.549b53432f6e.cubin
    sha256: 549b53432f6e7f105a4376d0fdeae3f27a59dfdfe13a6a11b719e4bf81d2cfbb
    threads: 128
    shared: 102488
    registers: 48
    spills: 0
  - role: repack2
    symbol: repack
    path: code/repack2.68ff5d5af195.cubin
    sha256: 68ff5d5af195c773812897765f754762eec39903f168125534617d8c4754f723
    threads: 256
    shared: 0
    registers: 32
    spills: 0
  model:
    LinearModel:
      slope: 0.008536342078398226
      intercept: 8.017555818608454
      max: 575842.6744413197
    TileModel:
      tile_m: 16
      tile_n: 64
      depth_u: 128
      split_k: 2
      slots: 132
      shared: 0.5959803856156305
      launch: 2.6778139485511573e-06
      per_wave: 9.008435303646939e-07
      per_step: 3.0562208859694076e-07
      per_input: 7.138165253515342e-14
      per_output: 4.495568424699379e-13
      in_turn: 0.0
    MacroTile0: 16
    MacroTile1: 64
    DepthU: 128
    GlobalSplitU: 2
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
      max: 575842.6744413197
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
    - 10037.818906188179
  - - [2048, 1024, 1, 512]
    - 1
    - 227374.92379537722
  - - [165, 200, 1, 123]
    - 2
    - 2570.6784405715234
  rule: Equality
  timing: modelled
  compute_units: 0
  isa: ''
  solutions: [0, 1, 2, 3, 4]
