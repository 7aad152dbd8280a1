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
- Tensile
- gfx942
- fallback
- Activation: false
  ActivationComputeDataType: 0
  ActivationNoGuard: false
  ActivationType: none
  AllowNoFreeDims: false
  AssignedDerivedParameters: true
  Batched: true
  BiasDataTypeList: []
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
  UseBias: 0
  UseE: false
  UseInitialStridesAB: false
  UseInitialStridesCD: false
  UseScaleAB: ''
  UseScaleAlphaVec: 0
  UseScaleCD: false
- - DepthU: 16
    FamilyOptions:
      Repack: 1
      Unaligned: 4
      WorkGroupMappingXCC: 8
    GlobalSplitU: 1
    ISA: [9, 4, 2]
    KernelFamily: triton
    KernelNameMin: Cijk_Alik_Bljk_SB_MT16x16x16_W1_MI16_PGR1_R1_U4_WGMXCC8_triton
    LocalSplitU: 1
    MIBlock: [16, 16, 4, 1, 1, 1]
    MIWaveGroup: [1, 1]
    MIWaveTile: [1, 1]
    MacroTile0: 16
    MacroTile1: 16
    MatrixInstM: 16
    MatrixInstN: 16
    MatrixInstruction: [16, 16, 4, 1]
    NumThreads: 64
    NumWaves: 1
    PrefetchGlobalRead: 1
    SolutionNameMin: Cijk_Alik_Bljk_SB_MT16x16x16_W1_MI16_PGR1_GSU1_WGM8_R1_U4_WGMXCC8_triton
    StreamK: 0
    WavefrontSize: 64
    WorkGroup: [16, 4, 1]
    WorkGroupMapping: 8
    SolutionIndex: 0
- [2, 3, 0, 1]
- - - [64, 32, 1, 32]
    - [0, 24.97760369377889]
  - - [40, 50, 1, 24]
    - [0, 18.29413143379594]
- null
- null
- DeviceEfficiency
- GridBased
