"""The options of the CUDA family's solutions."""

from gemmsmith.families.base import declared, number, switch

PARAMETERS = declared(
    switch("SwapOperands", "the matrix instruction's columns run along N, so that a tile fits any N to within 8"),
    switch("StagedStore", "a swapped tile leaves through shared memory and the copy engine, as others always do"),
    number("ClusterM", 2, "workgroups along M that share their loads of B"),
    number("ClusterN", 2, "workgroups along N that share their loads of A"),
    switch("OverlapEpilogue", "stores a tile during the next one's main loop"),
    switch("PingPong", "two groups of warps take alternate tiles"),
    switch("DirectRead", "for a few tokens: threads load their operands, and the warps of a tile share out K"),
    number("DependentLaunch", 2, "starts while the kernel before it ends, and with 2 prefetches", at_launch=True),
)
