# The parameters of Tensile 4.44 (classic) and TensileLite 4.33 (lite): names, defaults and allowed values.
# The facts are taken from those releases. Copyright (C) 2016-2025 Advanced Micro Devices, Inc., MIT licence.
#
# A parameter is `Name: {default: D, allowed: [values]}`, or has `range: [first, last]`; each part may be absent.
# `names` lists parameters of which only the name is known. lite5 adds its names to those of lite.
classic:
  solution:
    described:
      1LDSBuffer: {default: 0, allowed: [-1, 0, 1]}
      AggressivePerfMode: {default: 1, allowed: [0, 1, 2]}
      AssertAIGreaterThanEqual: {default: -1}
      AssertAILessThanEqual: {default: -1}
      AssertAlphaValue: {default: false, allowed: [false, 1, -1]}
      AssertBetaValue: {default: false, allowed: [false, 1, -1]}
      AssertCEqualsD: {default: false, allowed: [false, true]}
      AssertFree0ElementMultiple: {default: 1, allowed: [1, 2, 4, 8, 16]}
      AssertFree1ElementMultiple: {default: 1, allowed: [1, 2, 4, 8, 16]}
      AssertMinApproxSize: {default: -1, allowed: [0, 1, 2, 3]}
      AssertSizeEqual: {default: {}}
      AssertSizeGreaterThan: {default: {}}
      AssertSizeLessThan: {default: {}}
      AssertSizeMultiple: {default: {}}
      AssertStrideAEqual: {default: {}}
      AssertStrideBEqual: {default: {}}
      AssertStrideCEqual: {default: {}}
      AssertStrideDEqual: {default: {}}
      AssertSummationElementMultiple: {default: 1, allowed: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024]}
      AtomicAddC: {default: false, allowed: [false, true]}
      BufferLoad: {default: true, allowed: [false, true]}
      BufferStore: {default: true, allowed: [false, true]}
      CheckDimOverflow: {default: 0, allowed: [0, 1, 2]}
      CheckTensorDimAsserts: {default: false, allowed: [false, true]}
      ClusterLocalRead: {default: false, allowed: [false, true]}
      CustomKernelName: {default: ""}
      DebugStreamK: {default: 0, allowed: [0, 1, 2, 3]}
      DelayRemainingArguments: {allowed: [false, true]}
      DepthU: {default: -1, range: [-16, 1024]}
      DepthULdsDivisor: {default: 1, allowed: [1, 2, 4]}
      DirectToLdsA: {default: false, allowed: [false, true]}
      DirectToLdsB: {default: false, allowed: [false, true]}
      DirectToVgprA: {default: false, allowed: [false, true]}
      DirectToVgprB: {default: false, allowed: [false, true]}
      DisableAtomicFail: {default: 0, allowed: [false, true]}
      DisableKernelPieces: {default: 0, range: [-18, 9]}
      DisableVgprOverlapping: {default: false, allowed: [false, true]}
      EdgeType: {default: "Branch", allowed: ["Branch", "ShiftPtr", "None"]}
      ExpandPointerSwap: {default: true, allowed: [false, true]}
      ExtraLatencyForLR: {default: 0, allowed: [0, 2, 4, 6, 8, 10, 12, 14, 16, -80, -70, -60, -50, -40, -30, -20, -10]}
      ExtraMiLatencyLeft: {default: 0, allowed: [0, 2, 4, 6, 8]}
      ForceStoreSC1: {default: "Auto", allowed: ["Auto", false, true]}
      Fp16AltImpl: {default: false, allowed: [false, true]}
      Fp16AltImplRound: {default: false, allowed: [false, true]}
      FractionalLoad: {default: 0, allowed: [0, 1, 2]}
      GlobalLoadVectorWidthA: {default: -1, allowed: [-1, 1, 2, 3, 4, 6, 8, 16]}
      GlobalLoadVectorWidthB: {default: -1, allowed: [-1, 1, 2, 3, 4, 6, 8, 16]}
      GlobalRead2A: {default: true, allowed: [false, true]}
      GlobalRead2B: {default: true, allowed: [false, true]}
      GlobalReadCoalesceGroupA: {default: true, allowed: [false, true]}
      GlobalReadCoalesceGroupB: {default: true, allowed: [false, true]}
      GlobalReadCoalesceVectorA: {default: true, allowed: [true]}
      GlobalReadCoalesceVectorB: {default: true, allowed: [true]}
      GlobalReadPerMfma: {default: 1}
      GlobalReadVectorWidth: {default: -1, allowed: [-1, 1, 2, 3, 4, 6, 8, 16]}
      GlobalSplitU: {default: 1, range: [1, 4096]}
      GlobalSplitUAlgorithm: {default: "SingleBuffer", allowed: ["SingleBuffer", "MultipleBuffer"]}
      GlobalSplitUAtomicAdd: {default: false, allowed: [false, true]}
      GlobalSplitUSummationAssignmentRoundRobin: {default: true, allowed: [false, true]}
      GlobalSplitUWorkGroupMappingRoundRobin: {default: false, allowed: [false, true]}
      GroupLoadStore: {default: false, allowed: [false, true]}
      InnerUnroll: {default: 1, allowed: [1, 2, 4, 8, 16, 32, 64]}
      InterleaveAlpha: {default: 0, allowed: [0, 1]}
      KernelLanguage: {default: "Source", allowed: ["Assembly", "Source"]}
      LdcEqualsLdd: {default: false, allowed: [false, true]}
      LdsBlockSizePerPadA: {default: -1, allowed: [-1, 0, 64, 128, 256, 512, 1024, 2048, 4096]}
      LdsBlockSizePerPadB: {default: -1, allowed: [-1, 0, 64, 128, 256, 512, 1024, 2048, 4096]}
      LdsPadA: {default: -1, range: [-1, 127]}
      LdsPadB: {default: -1, range: [-1, 127]}
      LocalDotLayout: {default: 1, allowed: [1, 2, 4, 8]}
      LocalRead2A: {default: true, allowed: [false, true]}
      LocalRead2B: {default: true, allowed: [false, true]}
      LocalReadVectorWidth: {default: -1, allowed: [-1, 1, 2, 4, 8, 16]}
      LocalWrite2A: {default: true, allowed: [false, true]}
      LocalWrite2B: {default: true, allowed: [false, true]}
      LocalWritePerMfma: {default: -1}
      LoopDoWhile: {default: false, allowed: [false, true]}
      LoopTail: {default: true, allowed: [false, true]}
      MACInstruction: {default: "FMA", allowed: ["MAD", "FMA"]}
      MIArchVgpr: {default: false, allowed: [false, true]}
      MacroTileShapeMax: {default: 64, range: [1, 512]}
      MacroTileShapeMin: {default: 1, range: [1, 512]}
      MagicDivAlg: {default: 2, allowed: [0, 1, 2]}
      MatrixInstruction: {default: []}
      MaxOccupancy: {default: 40, range: [1, 40]}
      MaxVgprNumber: {default: 256, range: [0, 256]}
      MemoryModifierFormat: {default: "", allowed: ["GLC", "SC0"]}
      MinKForGSU: {default: 256, allowed: [16, 32, 64, 128, 256]}
      MinVgprNumber: {default: 0, range: [0, 255]}
      NoReject: {default: false, allowed: [false, true]}
      NonTemporalA: {default: 0, allowed: [0, 1, 2, 3, 4, 5, 6, 7]}
      NonTemporalB: {default: 0, allowed: [0, 1, 2, 3, 4, 5, 6, 7]}
      NonTemporalC: {default: 0, allowed: [0, 1, 2, 3, 4, 5, 6, 7]}
      NonTemporalD: {default: 0, allowed: [0, 1, 2, 3, 4, 5, 6, 7]}
      NumElementsPerBatchStore: {default: 0, range: [0, 255]}
      NumLoadsCoalescedA: {default: 1, range: [-1, 64]}
      NumLoadsCoalescedB: {default: 1, range: [-1, 64]}
      OptNoLoadLoop: {default: 1, allowed: [0, 1, 2]}
      OptPreLoopVmcnt: {default: true, allowed: [false, true]}
      PackBatchDims: {default: 0, allowed: [0, 1, 2]}
      PackFreeDims: {default: 1, allowed: [false, true]}
      PackGranularity: {default: 2, allowed: [2]}
      PackSummationDims: {default: 0, allowed: [0, 1]}
      PerformanceSyncLocation: {default: -1, range: [-1, 256]}
      PerformanceWaitCount: {default: -1, range: [-1, 15]}
      PerformanceWaitLocation: {default: -1, range: [-1, 256]}
      PersistentKernel: {default: 0}
      PersistentKernelAlongBatch: {default: false, allowed: [false, true]}
      PrefetchAcrossPersistent: {default: 0, allowed: [0, 1]}
      PrefetchAcrossPersistentMode: {default: 0, allowed: [0, 1]}
      PrefetchGlobalRead: {default: 1, allowed: [0, 1, 2]}
      PrefetchLocalRead: {default: 1, range: [0, 128]}
      PreloadKernelArguments: {default: 0, allowed: [-1, 0, 1]}
      ReplacementKernel: {default: false, allowed: [false, true]}
      ScheduleGlobalRead: {default: 1, allowed: [0, 1]}
      ScheduleIterAlg: {default: 1, allowed: [0, 1, 2, 3]}
      ScheduleLocalWrite: {default: 1, allowed: [0, 1]}
      SourceSwap: {default: false, allowed: [false, true]}
      StaggerU: {default: 32, allowed: [0, 2, 4, 8, 16, 32, 64]}
      StaggerUMapping: {default: 0, allowed: [0, 1, 2, 3, 4]}
      StaggerUStride: {default: 256, allowed: [0, 16, 32, 64, 128, 256, 512, 1024, 2048]}
      StoreCInUnroll: {default: false, allowed: [false, true]}
      StoreCInUnrollExact: {default: false, allowed: [false, true]}
      StoreCInUnrollInterval: {default: 1, range: [1, 15]}
      StoreCInUnrollPostLoop: {default: false, allowed: [false, true]}
      StorePriorityOpt: {default: false, allowed: [false, true]}
      StoreRemapVectorWidth: {default: 0, allowed: [-1, 0, 1, 2, 4, 8, 16]}
      StoreSyncOpt: {default: 0, range: [0, 255]}
      StoreVectorWidth: {default: -1, allowed: [-1, 1, 2, 3, 4, 6, 8, 16]}
      StreamK: {default: 0, allowed: [0, 1, 2, 3]}
      StreamKAtomic: {default: 0, allowed: [0, 1]}
      StreamKXCCMapping: {default: 0, allowed: [0, 2, 3, 4, 5, 6, 7, 8]}
      SuppressNoLoadLoop: {default: false, allowed: [false, true]}
      ThreadSeparateGlobalReadA: {default: 0, allowed: [0, 1, 2, 4]}
      ThreadSeparateGlobalReadB: {default: 0, allowed: [0, 1, 2, 4]}
      ThreadTile: {default: [4, 4]}
      TransposeLDS: {default: 0, allowed: [-1, 1, 0]}
      UnrollIncIsDepthU: {default: 0, allowed: [0, 1]}
      UnrollMajorLDSA: {default: false, allowed: [false, true]}
      UnrollMajorLDSB: {default: false, allowed: [false, true]}
      UnrollMemFence: {default: false, allowed: [false, true]}
      Use64bShadowLimit: {default: 1, allowed: [true, false]}
      UseInstOffsetForGRO: {default: 0, allowed: [-1, 0, 1]}
      UseSgprForGRO: {default: -1, allowed: [-1, 0, 1]}
      VectorAtomicWidth: {default: -1, allowed: [-1, 1, 2]}
      VectorStore: {default: -1, allowed: [-1, 0, 1]}
      VectorWidth: {default: -1, allowed: [-1, 1, 2, 3, 4, 6, 8, 16]}
      VectorWidthB: {default: -1, allowed: [-1, 1, 2, 4, 8, 16]}
      VgprForLocalReadPacking: {default: false, allowed: [false, true]}
      WaveSeparateGlobalReadA: {default: 0, allowed: [0, 1]}
      WaveSeparateGlobalReadB: {default: 0, allowed: [0, 1]}
      WavefrontSize: {default: 64, allowed: [32, 64]}
      WorkGroup: {default: [16, 16, 1]}
      WorkGroupMapping: {default: 8, range: [-1024, 1024]}
      WorkGroupMappingType: {default: "B", allowed: ["B", "Z"]}
    names:
      [ISA, MacroTile]
  problem_type:
    described:
      AllowNoFreeDims: {default: false}
      Batched: {default: false}
      ComplexConjugateA: {default: false}
      ComplexConjugateB: {default: false}
      ComputeDataType: {default: 0}
      ConvolutionConfig: {default: []}
      DataType: {default: 0}
      DestDataType: {default: 0}
      F32XdlMathOp: {default: 0}
      Fp16AltImpl: {default: false}
      Fp16AltImplRound: {default: false}
      Fp32toFp8SWClip: {default: true}
      Fp8NoPackUpConversion: {default: false}
      HighPrecisionAccumulate: {default: false}
      IndexAssignmentsA: {default: [0, 2]}
      IndexAssignmentsB: {default: [1, 2]}
      IndexAssignmentsLD: {default: [3, 4, 5, 6]}
      MirrorDimsA: {default: []}
      MirrorDimsB: {default: []}
      NumIndicesC: {default: 2}
      NumIndicesLD: {default: 4}
      OperationType: {default: "GEMM"}
      SetConstStrideA: {default: []}
      SetConstStrideB: {default: []}
      SilentHighPrecisionAccumulate: {default: false}
      StochasticRounding: {default: false}
      StridedBatched: {default: true}
      TileAwareSelection: {default: false}
      TransposeA: {default: false}
      TransposeB: {default: true}
      UseBeta: {default: true}
      UseInitialStridesAB: {default: false}
      UseInitialStridesCD: {default: false}
      ZeroPadA: {default: []}
      ZeroPadB: {default: []}
  global:
    names:
      [Architecture, AssemblerPath, BenchmarkDataPath, BenchmarkProblemsPath, BoundsCheck, BufferOffsetA,
       BufferOffsetB, BufferOffsetC, BufferOffsetD, CCompiler, CEqualD, CMakeBuildType, CMakeCFlags, CMakeCXXFlags,
       CSVExportWinner, CSVMergeSameProblemID, ClientArgs, ClientBuildPath, ClientExecutionLockPath, ClientLogLevel,
       CodeFromFiles, CodeObjectVersion, ConvolutionVsContraction, CpuThreads, CurrentISA, CustomKernelDirectory,
       CxxCompiler, DataInitTypeA, DataInitTypeAB, DataInitTypeAlpha, DataInitTypeB, DataInitTypeBeta, DataInitTypeC,
       DataInitTypeD, DebugKernel, DebugSkipAtomic, DebugSkipNonAtomic, Device, DeviceLDS, DictLibraryLogic,
       DumpTensors, EmbedLibrary, EnableAsserts, EnableDebugA, EnableDebugB, EnableDebugC, EnqueuesPerSync,
       ExitOnFails, ExpandRanges, ExpectedValueC, ExperimentalLogicDir, FlushCount, FlushMemorySize,
       ForceCExpectedValue, ForceGenerateKernel, ForceRedoBenchmarkProblems, ForceRedoLibraryClient,
       ForceRedoLibraryLogic, GenerateManifestAndExit, GenerateSourcesAndExit, GranularityThreshold, HardwareMonitor,
       HipClangVersion, IgnoreAsmCapCache, IndexChars, KeepBuildTmp, KernelTime, LazyLibraryLoading,
       LibraryClientPath, LibraryFormat, LibraryLogicPath, LibraryPrintDebug, LibraryUpdateComment, LibraryUpdateFile,
       MaxDepthU, MaxFileName, MaxLDS, MaxWorkspaceSize, MergeFiles, MinimumRequiredVersion, NumBenchmarks,
       NumElementsToValidate, NumMergedFiles, NumWarmups, PerfModelL2ReadBwMul, PerfModelL2ReadHits,
       PerfModelL2WriteHits, PerfModelReadEfficiency, PerformanceMetric, PinClocks, Platform, PreciseKernelTime,
       PrintConvolutionUsage, PrintIndexAssignments, PrintLevel, PrintSolutionRejectionReason, PrintTensorA,
       PrintTensorB, PrintTensorC, PrintTensorD, PrintTensorRef, PrintWinnersOnly, PristineOnGPU,
       ROCmAgentEnumeratorPath, ROCmSMIPath, RuntimeLanguage, ScriptPath, SeparateArchitectures, ShortNames,
       ShowProgressBar, SleepPercent, SolutionSelectionAlg, SortProblems, SourcePath, SupportedISA, SyncsPerBenchmark,
       UnrollLoopEfficiencyEnable, ValidationMaxToPrint, ValidationPrintValids, VerifyManifest, WavefrontWidth,
       WorkingPath]
lite:
  solution:
    described:
      1LDSBuffer: {default: 0, allowed: [-1, 0, 1]}
      ActivationAlt: {default: false, allowed: [false, true]}
      ActivationFuncCall: {default: true, allowed: [false, true]}
      ActivationFused: {default: true, allowed: [false, true]}
      AssertAIGreaterThanEqual: {default: -1}
      AssertAILessThanEqual: {default: -1}
      AssertFree0ElementMultiple: {default: 1, allowed: [1, 2, 4, 8, 16]}
      AssertFree1ElementMultiple: {default: 1, allowed: [1, 2, 4, 8, 16]}
      AssertSummationElementMultiple: {default: 1, allowed: [1, 2, 4, 8, 16, 32, 64, 128]}
      BufferLoad: {default: true, allowed: [false, true]}
      BufferStore: {default: true, allowed: [false, true]}
      ClusterLocalRead: {default: 1, allowed: [0, 1]}
      ConvertAfterDS: {default: false, allowed: [false, true]}
      CustomKernelName: {default: ""}
      DebugStreamK: {default: 0, allowed: [0, 1, 2, 3]}
      DepthU: {default: 16, range: [2, 1024]}
      DirectToLds: {default: false, allowed: [false, true]}
      DirectToVgprA: {default: false, allowed: [false, true]}
      DirectToVgprB: {default: false, allowed: [false, true]}
      DirectToVgprSparseMetadata: {default: false, allowed: [false, true]}
      ExpandPointerSwap: {default: true, allowed: [false, true]}
      ForceDisableShadowInit: {default: false, allowed: [false, true]}
      GlobalReadPerMfma: {default: 1}
      GlobalReadVectorWidthA: {default: -1, allowed: [-2, -1, 1, 2, 3, 4, 6, 8, 16]}
      GlobalReadVectorWidthB: {default: -1, allowed: [-2, -1, 1, 2, 3, 4, 6, 8, 16]}
      GlobalSplitU: {default: 1, range: [0, 1024]}
      GlobalSplitUAlgorithm: {default: "MultipleBuffer", allowed: ["SingleBuffer", "MultipleBuffer", "MultipleBufferSingleKernel"]}
      GlobalSplitUCoalesced: {default: false, allowed: [false, true]}
      GlobalSplitUWorkGroupMappingRoundRobin: {default: false, allowed: [false, true]}
      GroupLoadStore: {default: false, allowed: [false, true]}
      InnerUnroll: {default: 1, allowed: [1, 2, 4, 8, 16, 32, 64]}
      InterleaveAlpha: {default: 0, allowed: [0, 1]}
      KernelLanguage: {default: "Assembly", allowed: ["Assembly"]}
      LdsBlockSizePerPadA: {default: -1, allowed: [-1, 0, 64, 128, 256, 512, 1024, 2048]}
      LdsBlockSizePerPadB: {default: -1, allowed: [-1, 0, 64, 128, 256, 512, 1024, 2048]}
      LdsBlockSizePerPadMetadata: {default: 0, allowed: [-1, 0, 64, 128, 256, 512, 1024, 2048]}
      LdsPadA: {default: -1, allowed: [-1, 0, 1, 2, 3, 4, 8, 16, 32, 48, 64]}
      LdsPadB: {default: -1, allowed: [-1, 0, 1, 2, 3, 4, 8, 16, 32, 48, 64]}
      LdsPadMetadata: {default: 0, allowed: [-1, 0, 1, 2, 3, 4, 8]}
      LocalReadVectorWidth: {default: -1, allowed: [-1, 1, 2, 4, 8, 16]}
      LocalWritePerMfma: {default: -1}
      MIArchVgpr: {default: false, allowed: [false, true]}
      MagicDivAlg: {default: 2, allowed: [0, 1, 2]}
      MatrixInstruction: {default: []}
      MaxOccupancy: {default: 40, range: [1, 40]}
      MaxVgprNumber: {default: 256, range: [0, 256]}
      MinVgprNumber: {default: 0, range: [0, 255]}
      NoReject: {default: false, allowed: [false, true]}
      NonTemporal: {default: -1, range: [-1, 7]}
      NonTemporalA: {default: 0, allowed: [0, 1, 2, 3, 4, 5, 6, 7]}
      NonTemporalB: {default: 0, allowed: [0, 1, 2, 3, 4, 5, 6, 7]}
      NonTemporalC: {default: 0, allowed: [0, 1, 2, 3, 4, 5, 6, 7]}
      NonTemporalD: {default: 0, allowed: [0, 1, 2, 3, 4, 5, 6, 7]}
      NonTemporalE: {default: 0, allowed: [0, 1, 2, 3, 4, 5, 6, 7]}
      NonTemporalMetadata: {default: 0, allowed: [0, 1, 2, 3, 4, 5, 6, 7]}
      NonTemporalWS: {default: 0, allowed: [0, 1, 2, 3, 4, 5, 6, 7]}
      NumElementsPerBatchStore: {default: 0, range: [-1, 255]}
      NumLoadsCoalescedA: {default: 1, range: [-1, 64]}
      NumLoadsCoalescedB: {default: 1, range: [-1, 64]}
      OptNoLoadLoop: {default: 1, allowed: [0, 1, 2]}
      PrefetchGlobalRead: {default: 1, allowed: [0, 1, 2]}
      PrefetchLocalRead: {default: 1, range: [0, 128]}
      PreloadKernArgs: {default: true, allowed: [false, true]}
      ScheduleGlobalRead: {default: 1, allowed: [0, 1]}
      ScheduleIterAlg: {default: 3, allowed: [0, 1, 2, 3]}
      ScheduleLocalWrite: {default: 1, allowed: [0, 1]}
      SourceSwap: {default: false, allowed: [false, true]}
      Sparse: {allowed: [0, 1, 2]}
      StaggerU: {default: 32, allowed: [0, 2, 4, 8, 16, 32, 64]}
      StaggerUMapping: {default: 0, allowed: [0, 1, 2, 3, 4]}
      StaggerUStride: {default: 256, allowed: [-1, 16, 32, 64, 128, 256, 512, 1024, 2048]}
      StorePriorityOpt: {default: false, allowed: [false, true]}
      StoreRemapVectorWidth: {default: 0, allowed: [-1, 0, 1, 2, 4, 8]}
      StoreSyncOpt: {default: 0, range: [0, 255]}
      StoreVectorWidth: {default: -1, allowed: [-1, 1, 2, 3, 4, 6, 8]}
      StreamK: {default: 0, allowed: [0, 1, 2, 3]}
      StreamKAtomic: {default: 0, allowed: [0, 1]}
      StreamKXCCMapping: {default: 0, allowed: [0, 2, 3, 4, 5, 6, 7, 8]}
      SuppressNoLoadLoop: {default: false, allowed: [false, true]}
      ThreadTile: {default: [4, 4]}
      TotalVgprNumber: {default: 512, range: [0, 512]}
      TransposeLDS: {default: -1, allowed: [-1, 1, 0, 2]}
      UnrollLoopSwapGlobalReadOrder: {default: 0, allowed: [0, 1]}
      Use64bShadowLimit: {default: 1, allowed: [true, false]}
      UseInstOffsetForGRO: {default: 0, allowed: [-1, 0, 1]}
      UseSgprForGRO: {default: -1, allowed: [-1, 0, 1]}
      VectorStore: {default: -1, allowed: [-1, 0, 1]}
      VectorWidthA: {default: -1, allowed: [-1, 1, 2, 3, 4, 6, 8]}
      VectorWidthB: {default: -1, allowed: [-1, 1, 2, 3, 4, 6, 8]}
      WaveSeparateGlobalReadA: {default: 0, allowed: [0, 1, 2]}
      WaveSeparateGlobalReadB: {default: 0, allowed: [0, 1, 2]}
      WaveSeparateGlobalReadMetadata: {default: 0}
      WavefrontSize: {default: 64, allowed: [32, 64]}
      WorkGroup: {default: [16, 16, 1]}
      WorkGroupMapping: {default: 8, range: [-1024, 1024]}
      WorkGroupMappingXCC: {default: 1, allowed: [1, 2, 4, 8, 16, 32]}
      WorkGroupMappingXCCGroup: {default: -1, range: [-1, 1023]}
      WorkGroupReduction: {default: false, allowed: [false]}
    names:
      [ISA, MacroTile]
  problem_type:
    described:
      Activation: {default: false}
      ActivationNoGuard: {default: false}
      AllowNoFreeDims: {default: false}
      Batched: {default: false}
      BiasSrc: {default: "D"}
      ComplexConjugateA: {default: false}
      ComplexConjugateB: {default: false}
      ComputeDataType: {default: 0}
      DataType: {default: 0}
      DataTypeA: {default: 0}
      DataTypeAmaxD: {default: 0}
      DataTypeB: {default: 0}
      DataTypeE: {default: 0}
      DestDataType: {default: 0}
      F32XdlMathOp: {default: 0}
      Gradient: {default: false}
      GroupedGemm: {default: false}
      HighPrecisionAccumulate: {default: false}
      IndexAssignmentsA: {default: [0, 2]}
      IndexAssignmentsB: {default: [1, 2]}
      IndexAssignmentsLD: {default: [3, 4, 5, 6]}
      MirrorDimsA: {default: []}
      MirrorDimsB: {default: []}
      MirrorDimsMetadata: {default: []}
      NumIndicesC: {default: 2}
      NumIndicesLD: {default: 4}
      OperationType: {default: "GEMM"}
      OutputAmaxD: {default: false}
      SetConstStrideA: {default: []}
      SetConstStrideB: {default: []}
      SetConstStrideBias: {default: []}
      SilentHighPrecisionAccumulate: {default: false}
      Sparse: {default: 0}
      StochasticRounding: {default: false}
      StridedBatched: {default: true}
      SupportUserArgs: {default: true}
      TileAwareSelection: {default: false}
      TransposeA: {default: false}
      TransposeB: {default: true}
      UseBeta: {default: true}
      UseBias: {default: 0}
      UseE: {default: false}
      UseInitialStridesAB: {default: false}
      UseInitialStridesCD: {default: false}
      UseScaleAB: {default: ""}
      UseScaleAlphaVec: {default: 0}
      UseScaleCD: {default: false}
    names:
      [ActivationComputeDataType, ActivationType, BiasDataTypeList]
  global:
    names:
      [AMDGPUArchPath, Architecture, AsmDebug, AssemblerPath, BenchmarkDataPath, BenchmarkProblemsPath, BoundsCheck,
       BuildIdKind, CCompiler, CEqualD, CMakeBuildType, CMakeCFlags, CMakeCXXFlags, CSVExportWinner,
       CSVMergeSameProblemID, ClientArgs, ClientBuildPath, ClientExecutionLockPath, ClientLogLevel, CodeFromFiles,
       CodeObjectVersion, CpuThreads, CurrentISA, CustomKernelDirectory, CxxCompiler, DataInitSeed, DataInitTypeA,
       DataInitTypeAB, DataInitTypeAlpha, DataInitTypeB, DataInitTypeBeta, DataInitTypeBias, DataInitTypeC,
       DataInitTypeD, DataInitTypeE, DataInitTypeScaleA, DataInitTypeScaleAlphaVec, DataInitTypeScaleB,
       DataInitTypeScaleC, DataInitTypeScaleD, DataInitValueActivationArgs, DebugKernel, Device, DeviceLDS,
       DumpTensors, EmbedLibrary, EnableAsserts, EnableDebugA, EnableDebugB, EnableDebugC, EnableHalf, EnableMarker,
       EnqueuesPerSync, ExitAfterKernelGen, ExitOnFails, ExpandRanges, ExpectedValueC, ForceCExpectedValue,
       ForceGenerateKernel, ForceRedoBenchmarkProblems, ForceRedoLibraryClient, ForceRedoLibraryLogic,
       GenerateManifestAndExit, GenerateSourcesAndExit, GranularityThreshold, HardwareMonitor, HipClangVersion,
       IndexChars, KeepBuildTmp, KernelTime, LazyLibraryLoading, LibraryClientPath, LibraryFormat, LibraryLogicPath,
       LibraryPrintDebug, LibraryUpdateComment, LibraryUpdateFile, LogicFormat, MaxEnqueuesPerSync, MaxFileName,
       MaxLDS, MaxWorkspaceSize, MergeFiles, MinFlopsPerSync, MinKForGSU, MinimumRequiredVersion, NewClient,
       NumBenchmarks, NumElementsToValidate, NumMergedFiles, NumWarmups, PackageLibrary, PerfModelL2ReadBwMul,
       PerfModelL2ReadHits, PerfModelL2WriteHits, PerfModelReadEfficiency, PerformanceMetric, PinClocks, Platform,
       PreciseKernelTime, PrintCodeCommands, PrintIndexAssignments, PrintLevel, PrintSolutionRejectionReason,
       PrintTensorA, PrintTensorAmaxD, PrintTensorB, PrintTensorBias, PrintTensorC, PrintTensorD, PrintTensorRef,
       PrintTiming, PrintWinnersOnly, PristineOnGPU, Profiler, PruneSparseMode, ROCmSMIPath, RotatingBufferSize,
       RotatingMode, RuntimeLanguage, SaveTemps, ScriptPath, SeparateArchitectures, ShortNames, ShowProgressBar,
       SleepPercent, SolutionSelectionAlg, SortProblems, SourcePath, SplitGSU, SupportedISA, SyncsPerBenchmark,
       UnrollLoopEfficiencyEnable, UseUserArgs, ValidateLibrary, ValidationMaxToPrint, ValidationPrintValids,
       WavefrontWidth, WorkingPath]
lite5:
  solution:
    names:
      [AdaptiveGemm, AdaptiveGemmGSUA, AdaptiveGemmNTAB, ClusterDim, CompactLoopStore,
       DebugPersistentKernelLoopForever, DirectToLdsMetadata, DirectToVgprMXSA, DirectToVgprMXSB, DtlPlusLdsBuf,
       ExtraLatencyForLR, ExtraMiLatencyLeft, HalfPLR, InitCIterWmma, LDSSegmentInterleave, LDSTrInst,
       LdsBlockSizePerPadMXSA, LdsBlockSizePerPadMXSB, LdsPadMXSA, LdsPadMXSB, LocalReadVectorWidthA,
       LocalReadVectorWidthB, MXLoadInst, MXScaleFormat, MbskPrefetchMethod, MinGRIncPerMfma, NonTemporalGate,
       NonTemporalMXSA, NonTemporalMXSB, NonVolatile, NonVolatileA, NonVolatileB, NonVolatileC, NonVolatileD,
       NonVolatileE, NonVolatileGate, NonVolatileMXSA, NonVolatileMXSB, NonVolatileMetadata, NonVolatileWS,
       PrefetchAcrossPersistent, PrefetchGL2, ReuseAcrossPersistent, SFCWGM, ScheduleGROverBarrier, SpaceFillingAlgo,
       StreamKFixupTreeReduction, StreamKForceDPOnly, StreamKWorkStealing, SwInstructionPrefetch, SwapGlobalReadOrder,
       TDMInst, TDMIterateMode, TDMLoadWaveSync, TDMPlusLdsBuf, TDMSplit, TailloopInNll, TemporalHint, TemporalHintA,
       TemporalHintB, TemporalHintC, TemporalHintD, TemporalHintE, TemporalHintGate, TemporalHintMXSA,
       TemporalHintMXSB, TemporalHintMetadata, TemporalHintWS, TransposeLDSMetadata, Use64bShadowLimitMX,
       UseCustomMainLoopSchedule, UseDualFMAC, UsePLRPack, UseSubtileImpl, WaveSplitK]
  problem_type:
    names: [MacDataTypeA, MacDataTypeB, SwizzleTensorA, SwizzleTensorB]
