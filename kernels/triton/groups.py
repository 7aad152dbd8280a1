# Columns that come in groups, each with an A of its own. GROUPED is a power of two that no count of groups exceeds.
#
# Only the device knows the groups' sizes, so the grid has as many tiles along N as any sizes could need. The groups
# take those in turn, each beginning a new one, and the workgroups that are left over end at once.

Extent = namedtuple("Extent", "m n k")
Gathered = namedtuple("Gathered", "lines length")


@triton.jit
def add_three(a, b, c, x, y, z):
    return a + x, b + y, c + z


@triton.jit
def group_end(args, numbers, wanted):
    """Whatever the offsets hold, no column beyond N is touched."""
    return tl.minimum(tl.maximum(tl.load(args.extra.offsets + numbers, wanted, other=0), 0), args.size.n)


@triton.jit
def own_group(args, place):
    """For the tile at this place along N: arguments whose N is its group's end, the group, and its first column."""
    numbers, tile = tl.arange(0, GROUPED), place // TILE[1]
    ends = group_end(args, numbers, numbers < args.extra.groups)
    starts = group_end(args, numbers - 1, (numbers > 0) & (numbers < args.extra.groups))
    tiles = (tl.maximum(ends - starts, 0) + (TILE[1] - 1)) // TILE[1]
    within = tile - (tl.cumsum(tiles, 0) - tiles)
    own = (within >= 0) & (within < tiles)
    found = tl.where(own, numbers, 0), tl.where(own, starts + within * TILE[1], 0), tl.where(own, ends, 0)
    group, n, end = tl.reduce(found, 0, add_three)
    size, b = Extent(args.size.m, end, args.size.k), gathered(args, n, end) if GATHERED else args.b
    return Arguments(args.maps, size, args.work, args.a, b, args.c, args.d, args.epilogue, args.extra), group, n


@triton.jit
def gathered(args, n, end):
    """The lines of B that the tile's columns stand for. Those past the group's end read line 0, and are not written."""
    columns = n + tl.arange(0, TILE[1])
    lines = tl.load(args.extra.lines + columns, columns < end, other=0)
    return Gathered(args.b.pointer + lines.to(tl.int64) * args.b.ld, args.b.length)


@triton.jit
def read_gathered(x, start, AXIS: tl.constexpr):
    along = start + tl.expand_dims(tl.arange(0, DEPTH), 1 - AXIS)
    return (tl.load(tl.expand_dims(x.lines, AXIS) + along, along < x.length, other=0.0),)
