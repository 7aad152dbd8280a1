# gemmsmith's own kernels were timed: this file is for its runtime, not for building hipBLASLt or rocBLAS.
# Every speed and model here is MODELLED by a cost model. Nothing was measured on a device.
- MinimumRequiredVersion: 5.0.0
  Provenance:
    Version: 1
    Timing: modelled
    Generator: gemmsmith 0.1.0
    Device: none (a cost model of sm_90)
    Toolchain:
      triton: 3.6.0
      nvrtc: 13.5.79
- sm_90
- sm_90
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
- - DepthU: 128
    FamilyOptions:
      DependentLaunch: 1
      SwapOperands: 1
    GlobalSplitU: 1
    ISA: [0, 0, 0]
    KernelFamily: cuda
    KernelNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT64x8x128_W4_PGR5_SK2_DL1_SO1_cuda
    MacroTile0: 64
    MacroTile1: 8
    MatrixInstM: 0
    MatrixInstN: 0
    NumThreads: 128
    NumWaves: 4
    PrefetchGlobalRead: 5
    SolutionNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT64x8x128_W4_PGR5_GSU1_WGM8_SK2_DL1_SO1_cuda
    StreamK: 2
    WavefrontSize: 32
    WorkGroup: [128, 1, 1]
    WorkGroupMapping: 8
    SolutionIndex: 0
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
  - DepthU: 64
    FamilyOptions:
      ClusterN: 2
      DependentLaunch: 2
      OverlapEpilogue: 1
    GlobalSplitU: 1
    ISA: [0, 0, 0]
    KernelFamily: cuda
    KernelNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT256x64x64_W4_PGR4_CN2_DL2_OE1_cuda
    MacroTile0: 256
    MacroTile1: 64
    MatrixInstM: 0
    MatrixInstN: 0
    NumThreads: 128
    NumWaves: 4
    PrefetchGlobalRead: 4
    SolutionNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT256x64x64_W4_PGR4_GSU1_WGM8_CN2_DL2_OE1_cuda
    StreamK: 0
    WavefrontSize: 32
    WorkGroup: [128, 1, 1]
    WorkGroupMapping: 8
    SolutionIndex: 1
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
  - DepthU: 128
    FamilyOptions:
      DependentLaunch: 2
      SwapOperands: 1
    GlobalSplitU: 1
    ISA: [0, 0, 0]
    KernelFamily: cuda
    KernelNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT64x8x128_W4_PGR5_DL2_SO1_cuda
    MacroTile0: 64
    MacroTile1: 8
    MatrixInstM: 0
    MatrixInstN: 0
    NumThreads: 128
    NumWaves: 4
    PrefetchGlobalRead: 5
    SolutionNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT64x8x128_W4_PGR5_GSU1_WGM8_DL2_SO1_cuda
    StreamK: 0
    WavefrontSize: 32
    WorkGroup: [128, 1, 1]
    WorkGroupMapping: 8
    SolutionIndex: 2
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
  - DepthU: 32
    FamilyOptions:
      Unaligned: 7
      WideOffsets: 1
    GlobalSplitU: 1
    ISA: [0, 0, 0]
    KernelFamily: triton
    KernelNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT64x64x32_W4_PGR1_U7_WO1_triton
    MacroTile0: 64
    MacroTile1: 64
    MatrixInstM: 0
    MatrixInstN: 0
    NumThreads: 128
    NumWaves: 4
    PrefetchGlobalRead: 1
    SolutionNameMin: Cijk_Alik_Bljk_BBS_BH_BiasB_AS_MT64x64x32_W4_PGR1_GSU1_WGM8_U7_WO1_triton
    StreamK: 0
    WavefrontSize: 32
    WorkGroup: [128, 1, 1]
    WorkGroupMapping: 8
    SolutionIndex: 3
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
- [2, 3, 0, 1]
- - - [1024, 8, 1, 4096]
    - [0, 10918.50996568085]
  - - [2048, 1024, 1, 512]
    - [1, 283000.98707379954]
  - - [165, 200, 1, 123]
    - [2, 3151.8614339032342]
- null
- null
- DeviceEfficiency
- Equality
