# gemmsmith's own kernels were timed: this file is for its runtime, not for building hipBLASLt or rocBLAS.
# Every speed and model here is MODELLED by a cost model. Nothing was measured on a device.
- MinimumRequiredVersion: 5.0.0
  Provenance:
    Version: 1
    Timing: modelled
    Generator: gemmsmith 0.1.0
    Device: none (a cost model of gfx942)
    Toolchain:
      triton: 3.6.0
- aquavanjaram
- gfx942
- fallback
- Activation: true
  ActivationComputeDataType: 0
  ActivationNoGuard: false
  ActivationType: all
  AllowNoFreeDims: false
  AssignedDerivedParameters: true
  Batched: true
  BiasDataTypeList: [7]
  BiasSrc: D
  ComplexConjugateA: false
  ComplexConjugateB: false
  ComputeDataType: 0
  DataType: 7
  DataTypeA: 7
  DataTypeAmaxD: 0
  DataTypeB: 7
  DataTypeE: 7
  DestDataType: 7
  F32XdlMathOp: 0
  Gradient: false
  GroupedGemm: false
  HighPrecisionAccumulate: true
  Index0: 0
  Index01A: 0
  Index01B: 1
  Index1: 1
  IndexAssignmentsA: [3, 0, 2]
  IndexAssignmentsB: [3, 1, 2]
  IndexAssignmentsLD: [4, 5, 6, 7]
  IndexUnroll: 3
  IndexUnrollA: 0
  IndexUnrollB: 0
  IndicesBatch: [2]
  IndicesFree: [0, 1]
  IndicesSummation: [3]
  MacDataTypeA: 7
  MacDataTypeB: 7
  MirrorDimsA: []
  MirrorDimsB: []
  MirrorDimsMetadata: []
  NumIndicesBatch: 1
  NumIndicesC: 3
  NumIndicesFree: 2
  NumIndicesLD: 4
  NumIndicesSummation: 1
  OperationType: GEMM
  OutputAmaxD: false
  SetConstStrideA: []
  SetConstStrideB: []
  SetConstStrideBias: []
  SilentHighPrecisionAccumulate: false
  Sparse: 0
  StochasticRounding: false
  StridedBatched: true
  SupportUserArgs: false
  TLUA: false
  TLUB: false
  Tensor0: 0
  Tensor1: 1
  TileA: 0
  TileAwareSelection: false
  TileB: 1
  TotalIndices: 4
  TransposeA: true
  TransposeB: false
  UseBeta: true
  UseBias: 1
  UseE: false
  UseInitialStridesAB: false
  UseInitialStridesCD: false
  UseScaleAB: ''
  UseScaleAlphaVec: 0
  UseScaleCD: false
- - DepthU: 256
    FamilyOptions:
      KPack: 2
      Repack: 1
      SwapOperands: 1
      Unaligned: 4
      WorkGroupMappingXCC: 8
    GlobalSplitU: 8
    ISA: [9, 4, 2]
    KernelFamily: triton
    KernelNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT32x16x256_W2_MI16_PGR1_KP2_R1_SO1_U4_WGMXCC8_triton
    MacroTile0: 32
    MacroTile1: 16
    MatrixInstM: 16
    MatrixInstN: 16
    NumThreads: 128
    NumWaves: 2
    PrefetchGlobalRead: 1
    SolutionNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT32x16x256_W2_MI16_PGR1_GSU8_WGM8_KP2_R1_SO1_U4_WGMXCC8_triton
    StreamK: 0
    WavefrontSize: 64
    WorkGroup: [128, 1, 1]
    WorkGroupMapping: 8
    SolutionIndex: 0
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
  - DepthU: 128
    FamilyOptions:
      KPack: 2
      Repack: 1
      SwapOperands: 1
      WorkGroupMappingXCC: 8
    GlobalSplitU: 1
    ISA: [9, 4, 2]
    KernelFamily: triton
    KernelNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT128x64x128_W4_MI16_PGR1_KP2_R1_SO1_WGMXCC8_triton
    MacroTile0: 128
    MacroTile1: 64
    MatrixInstM: 16
    MatrixInstN: 16
    NumThreads: 256
    NumWaves: 4
    PrefetchGlobalRead: 1
    SolutionNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT128x64x128_W4_MI16_PGR1_GSU1_WGM8_KP2_R1_SO1_WGMXCC8_triton
    StreamK: 0
    WavefrontSize: 64
    WorkGroup: [256, 1, 1]
    WorkGroupMapping: 8
    SolutionIndex: 1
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
  - DepthU: 32
    FamilyOptions:
      Unaligned: 7
      WideOffsets: 1
    GlobalSplitU: 1
    ISA: [9, 4, 2]
    KernelFamily: triton
    KernelNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT64x64x32_W4_PGR1_U7_WO1_triton
    MacroTile0: 64
    MacroTile1: 64
    MatrixInstM: 0
    MatrixInstN: 0
    NumThreads: 256
    NumWaves: 4
    PrefetchGlobalRead: 1
    SolutionNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT64x64x32_W4_PGR1_GSU1_WGM8_U7_WO1_triton
    StreamK: 0
    WavefrontSize: 64
    WorkGroup: [256, 1, 1]
    WorkGroupMapping: 8
    SolutionIndex: 2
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
- [2, 3, 0, 1]
- - - [1024, 8, 1, 4096]
    - [0, 9249.492008071158]
  - - [2048, 1024, 1, 512]
    - [1, 187408.85833643522]
  - - [165, 200, 1, 123]
    - [0, 1050.9859207831196]
- null
- null
- DeviceEfficiency
- Equality
