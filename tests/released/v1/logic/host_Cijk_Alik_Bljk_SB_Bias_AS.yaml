# gemmsmith's own kernels were timed: this file is for its runtime, not for building hipBLASLt or rocBLAS.
- MinimumRequiredVersion: 5.0.0
  Provenance:
    Version: 1
    Timing: measured
    Generator: gemmsmith 0.1.0
    Device: 'Intel(R) Xeon(R) Processor @ 2.00GHz (family 6, model 85)'
    Toolchain:
      cc: 12.2.0
      cflags: -std=gnu11 -O2 -fPIC -shared -pthread -ffp-contract=fast -falign-loops=32
    ComputeUnits: 2
    Driver: ''
- host
- Architecture: host
  CUCount: 2
- fallback
- Activation: true
  ActivationComputeDataType: 0
  ActivationNoGuard: false
  ActivationType: all
  AllowNoFreeDims: false
  AssignedDerivedParameters: true
  Batched: true
  BiasDataTypeList: [0]
  BiasSrc: D
  ComplexConjugateA: false
  ComplexConjugateB: false
  ComputeDataType: 0
  DataType: 0
  DataTypeA: 0
  DataTypeAmaxD: 0
  DataTypeB: 0
  DataTypeE: 0
  DestDataType: 0
  F32XdlMathOp: 0
  Gradient: false
  GroupedGemm: false
  HighPrecisionAccumulate: false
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
  MacDataTypeA: 0
  MacDataTypeB: 0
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
- - DepthU: 1
    FamilyOptions:
      BlockK: 256
      BlockM: 4092
      BlockN: 64
      DotEdge: 1
      LookAhead: 1
      PackB: 1
      SwapOperands: 1
    GlobalSplitU: 1
    ISA: [0, 0, 0]
    KernelFamily: host
    KernelNameMin: Cijk_Alik_Bljk_SB_Bias_AS_MT6x8x1_W1_PGR0_BK256_BM4092_BN64_DE1_LA1_PB1_SO1_host
    MacroTile0: 6
    MacroTile1: 8
    MatrixInstM: 0
    MatrixInstN: 0
    NumThreads: 1
    NumWaves: 1
    PrefetchGlobalRead: 0
    SolutionNameMin: Cijk_Alik_Bljk_SB_Bias_AS_MT6x8x1_W1_PGR0_GSU1_WGM1_BK256_BM4092_BN64_DE1_LA1_PB1_SO1_host
    StreamK: 0
    WavefrontSize: 1
    WorkGroup: [1, 1, 1]
    WorkGroupMapping: 1
    SolutionIndex: 0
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
  - DepthU: 1
    FamilyOptions:
      BlockK: 384
      BlockM: 128
      BlockN: 2730
      LookAhead: 1
      PackA: 1
    GlobalSplitU: 1
    ISA: [0, 0, 0]
    KernelFamily: host
    KernelNameMin: Cijk_Alik_Bljk_SB_Bias_AS_MT8x6x1_W1_PGR0_BK384_BM128_BN2730_LA1_PA1_host
    MacroTile0: 8
    MacroTile1: 6
    MatrixInstM: 0
    MatrixInstN: 0
    NumThreads: 1
    NumWaves: 1
    PrefetchGlobalRead: 0
    SolutionNameMin: Cijk_Alik_Bljk_SB_Bias_AS_MT8x6x1_W1_PGR0_GSU1_WGM1_BK384_BM128_BN2730_LA1_PA1_host
    StreamK: 0
    WavefrontSize: 1
    WorkGroup: [1, 1, 1]
    WorkGroupMapping: 1
    SolutionIndex: 1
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
- [2, 3, 0, 1]
- - - [96, 8, 1, 64]
    - [0, 4.864573685305613]
  - - [64, 8, 1, 96]
    - [0, 4.377944164678741]
- null
- null
- DeviceEfficiency
- Equality
