"""The options of the host family's solutions. Those passed at launch are in the order of kernels/cpu/plan.h."""

from gemmsmith.families.base import declared, number, switch

MOST_BLOCK = 1 << 16
PARAMETERS = declared(
    *(number(f"Block{side}", MOST_BLOCK, f"the cache block along {side}", at_launch=True) for side in "MNK"),
    *(switch(f"Pack{name}", f"copies {name} even where it could be read in place", at_launch=True) for name in "AB"),
    switch("SwapOperands", "computes the transpose of D", at_launch=True),
    number("ThreadSplit", 2, "threads divide M (1) or N (2) evenly, or as suits the size (0)", at_launch=True),
    switch("LookAhead", "prefetches the next blocks during this one", at_launch=True),
    switch("DotProduct", "the micro-kernel's vectors run along K"),
    switch("DotEdge", "rows that would leave a vector mostly empty go to a dot-product kernel"),
    switch("Axpy", "the micro-kernel streams a long column past a few of the other operand's"),
    number("Panels", 2, "the tile is this many packed panels of A, as in linear layers and narrow types"),
    number("DotColumns", 32, "up to so many tokens meet a quantised weight in registers, and more meet panels of it"),
)
