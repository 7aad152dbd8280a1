"""The options of the Triton family's solutions."""

from gemmsmith.families.base import declared, number, switch

PARAMETERS = declared(
    switch("SwapOperands", "computes the transposed product, which puts N on the accumulator's first axis"),
    switch("Repack", "copies an unaligned A or B first, in place of refusing it"),
    number("Unaligned", 7, "the matrices that move by single elements: 1 for A, 2 for B and 4 for C, D and E"),
    switch("WideOffsets", "64-bit offsets within a tile, for any leading dimension"),
    number("TMA", 2, "sm_90: the copy engine loads A and B, and with 2 it stores D too"),
    number("EpilogueSlices", 64, "the pieces in which a tile is finished, to save registers and LDS"),
    number("PersistentKernel", 16, "workgroups a compute unit, each of which takes tile after tile"),
    number("StreamKTail", 64, "workgroups that share each tile of the last wave; 0 streams two waves", at_launch=True),
    number("SecondSplit", 128, "an expert layer: GlobalSplitU of its second GEMM"),
    number("KPack", 2, "AMD: matrix instructions that one read of the LDS feeds"),
    number("WavesPerEU", 8, "AMD: the wavefronts on a SIMD that the compiler leaves registers for"),
    switch("DirectToLds", "gfx950: A and B are copied to the LDS asynchronously, and not through registers"),
    number("WorkGroupMappingXCC", 32, "the dies over which neighbouring tiles are kept together", at_launch=True),
    switch("DependentLaunch", "sm_90: starts while the kernel before it ends", at_launch=True),
)
