version: 1
generator: gemmsmith 0.1.0
checksum: 48dfe06800de68b2e4f38dc5fd0fb7deef3b53e212d5f8ff7d775ecad67232dd
solutions:
- index: 0
  name: MT32x16x256_W2_MI16_PGR1_GSU8_WGM8_KP2_R1_SO1_U4_WGMXCC8_triton
  parameters:
    family: triton
    tile_m: 32
    tile_n: 16
    depth_u: 256
    waves: 2
    instruction: 16
    stages: 2
    split_k: 8
    stream_k: 0
    group: 8
    options:
      KPack: 2
      Repack: 1
      SwapOperands: 1
      Unaligned: 4
      WorkGroupMappingXCC: 8
  code:
  - role: gemm
    symbol: gemm
    path: code/gemm_MT32x16x256_W2_PGR1_split_49422237ec.23577178c6b6.hsaco
    sha256: 23577178c6b6ab1fbf74ebca1724664da083ec17720a66e4947e4bbb968bdd33
    threads: 128
    shared: 24576
    registers: 108
    spills: 0
  - role: repack2
    symbol: repack
    path: code/repack2.b20a2bc1a00c.hsaco
    sha256: b20a2bc1a00cd68c8230fd760e2d7eff5a3e7c1926eded5f759dbfd3417a823d
    threads: 256
    shared: 0
    registers: 13
    spills: 0
  model:
    LinearModel:
      slope: 0.014207657657170634
      intercept: 8.59990072717419
      max: 299658.7327758117
    TileModel:
      tile_m: 32
      tile_n: 16
      depth_u: 256
      split_k: 8
      slots: 304
      shared: 0.17459344270701643
      launch: 5.1318164767705965e-06
      per_wave: 7.450319040000589e-10
      per_step: 7.265610071819138e-07
      per_input: 4.555830559280157e-13
      per_output: 3.1019135035302494e-12
      in_turn: 0.0
    MacroTile0: 32
    MacroTile1: 16
    DepthU: 256
    GlobalSplitU: 8
- index: 1
  name: MT128x64x128_W4_MI16_PGR1_GSU1_WGM8_KP2_R1_SO1_WGMXCC8_triton
  parameters:
    family: triton
    tile_m: 128
    tile_n: 64
    depth_u: 128
    waves: 4
    instruction: 16
    stages: 2
    split_k: 1
    stream_k: 0
    group: 8
    options:
      KPack: 2
      Repack: 1
      SwapOperands: 1
      WorkGroupMappingXCC: 8
  code:
  - role: gemm
    symbol: gemm
    path: code/gemm_MT128x64x128_W4_PGR1_tile_6d9e44df0e.9039085d0c9c.hsaco
    sha256: 9039085d0c9c2110c49348f8aa191cd9ae083ecee10799e85a5dbffef3603a48
    threads: 256
    shared: 49152
    registers: 216
    spills: 0
  - role: repack2
    symbol: repack
    path: code/repack2.b20a2bc1a00c.hsaco
    sha256: b20a2bc1a00cd68c8230fd760e2d7eff5a3e7c1926eded5f759dbfd3417a823d
    threads: 256
    shared: 0
    registers: 13
    spills: 0
  model:
    LinearModel:
      slope: 0.003314782510049701
      intercept: 0.3259496328532248
      max: 299658.7327758117
    TileModel:
      tile_m: 128
      tile_n: 64
      depth_u: 128
      split_k: 1
      slots: 304
      shared: 0.43729901684409656
      launch: 3.107697299497531e-06
      per_wave: 1.024801664912469e-06
      per_step: 1.976295653822072e-06
      per_input: 5.957188429541928e-14
      per_output: 2.655406269471945e-13
      in_turn: 0.0
    MacroTile0: 128
    MacroTile1: 64
    DepthU: 128
    GlobalSplitU: 1
- index: 2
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
    path: code/gemm_MT64x64x32_W4_PGR1_tile_10bd62860a.64917705bb6f.hsaco
    sha256: 64917705bb6f8d36e9a174e96304bf4493966dc9d2a7b192cf79c773e10e9808
    threads: 256
    shared: 8192
    registers: 84
    spills: 0
  model:
    LinearModel:
      slope: 0.012701618633275912
      intercept: 0.14040149754365952
      max: 299658.7327758117
    TileModel:
      tile_m: 64
      tile_n: 64
      depth_u: 32
      split_k: 1
      slots: 304
      shared: 0.322839784454714
      launch: 3.224701125593446e-06
      per_wave: 3.3001802175277936e-07
      per_step: 9.500019844649093e-07
      per_input: 1.0908930116587484e-13
      per_output: 1.5808499578603063e-13
      in_turn: 0.0
    MacroTile0: 64
    MacroTile1: 64
    DepthU: 32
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
    path: code/gemm_MT64x64x32_W4_PGR1_tile_10bd62860a.64917705bb6f.hsaco
    sha256: 64917705bb6f8d36e9a174e96304bf4493966dc9d2a7b192cf79c773e10e9808
    threads: 256
    shared: 8192
    registers: 84
    spills: 0
  model: {}
library:
- source: aquavanjaram_Cijk_Alik_Bljk_BBS_BH_BiasB_AS.yaml
  arch: gfx942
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
    - 9249.492008071158
  - - [2048, 1024, 1, 512]
    - 1
    - 187408.85833643522
  - - [165, 200, 1, 123]
    - 0
    - 1050.9859207831196
  rule: Equality
  timing: modelled
  compute_units: 0
  isa: ''
  solutions: [0, 1, 2, 3]
