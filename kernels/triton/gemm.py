# The entry point, and which workgroup computes what.


@triton.jit
def workgroup(work):
    """This workgroup's number. Dies take workgroups in turn; renumbering gives each die's L2 neighbouring tiles."""
    number = tl.program_id(0)
    if CHIPLETS:
        die, turn = number % work.dies, number // work.dies
        number = die * (work.grid // work.dies) + tl.minimum(die, work.grid % work.dies) + turn
    return number


@triton.jit
def locate(args, tile):
    """A tile's batch entry, first row and first column. Bands of `group` tiles along N (M if negative) go in turn."""
    group = args.work.group
    tiles_m = (args.size.m - 1) // TILE[0] + 1
    tiles_n = args.extra.tiles_n if GROUPED else (args.size.n - 1) // TILE[1] + 1
    banded, walked = tl.where(group > 0, tiles_n, tiles_m), tl.where(group > 0, tiles_m, tiles_n)
    batch, place = divide(tile, tiles_m * tiles_n)
    band, place = divide(place, tl.abs(group) * walked)
    along, across = divide(place, tl.minimum(banded - band * tl.abs(group), tl.abs(group)))
    across += band * tl.abs(group)
    return batch, tl.where(group > 0, along, across) * HEIGHT, tl.where(group > 0, across, along) * TILE[1]


@triton.jit
def divide(x, y):
    quotient = (x.to(tl.uint32) // y.to(tl.uint32)).to(tl.int32)
    return quotient, x - quotient * y


@triton.jit
def one_tile(args, number):
    batch, m, n = locate(args, number)
    await_inputs()
    if GROUPED:
        args, batch, n = own_group(args, n)
    if not GROUPED or n < args.size.n:
        finish_tile(args, product(args, batch, m, n, 0, args.work.steps), batch, m, n)


@triton.jit
def split(args, number):
    """`share` workgroups divide each tile's K steps."""
    work = args.work
    sharer, tile = divide(number, work.tiles)
    batch, m, n = locate(args, work.first_tile + tile)
    each, spare = divide(work.steps, work.share)
    first_step = sharer * each + tl.minimum(sharer, spare)
    await_inputs()
    if GROUPED:
        args, batch, n = own_group(args, n)
    if not GROUPED or n < args.size.n:
        totals = product(args, batch, m, n, first_step, first_step + each + (sharer < spare))
        share_tile(args, totals, batch, m, n, tile, tile * work.share, sharer, work.share)


@triton.jit
def persistent(args, number):
    """Each workgroup takes every `grid`-th tile. Flattened, the next tile's loads overlap this one's epilogue."""
    work = args.work
    await_inputs()
    behind = number  # the epilogue's own counter, which spares the pipeline from carrying the tile's place
    for tile in tl.range(number, work.tiles, work.grid, flatten=FLATTEN):
        batch, m, n = locate(args, tile)
        totals = product(args, batch, m, n, 0, work.steps)
        if FLATTEN:
            batch, m, n = locate(args, behind)
            behind += work.grid
        finish_tile(args, totals, batch, m, n)


@triton.jit
def stream(args, number):
    """Stream-K: tiles before `first_tile` go whole, in turn. The K steps of the rest are cut into runs of `share`."""
    work = args.work
    start = number * work.share
    end = tl.minimum(start + work.share, (work.tiles - work.first_tile) * work.steps)
    whole = divide(work.first_tile + work.grid - 1 - number, work.grid)[0]
    begun = divide(start, work.steps)[0]
    runs = tl.where(start < end, divide(end - 1, work.steps)[0] + 1 - begun, 0)
    await_inputs()
    for turn in range(whole + runs):
        streamed = turn >= whole
        tile = begun + turn - whole
        origin = tile * work.steps
        first_step = tl.where(streamed, tl.maximum(start - origin, 0), 0)
        end_step = tl.where(streamed, tl.minimum(end - origin, work.steps), work.steps)
        batch, m, n = locate(args, tl.where(streamed, work.first_tile + tile, number + turn * work.grid))
        totals = product(args, batch, m, n, first_step, end_step)
        if end_step - first_step == work.steps:
            finish_tile(args, totals, batch, m, n)
        else:
            first, last = divide(origin, work.share)[0], divide(origin + work.steps - 1, work.share)[0]
            share_tile(args, totals, batch, m, n, first, first, number - first, last + 1 - first)


@triton.jit
def gemm(maps, size, work, a, b, c, d, epilogue, extra):
    args = Arguments(maps, size, work, a, b, c, d, epilogue, extra)
    tl.assume(work.steps > 0)
    number = workgroup(work)
    if SCHEDULE == "split":
        split(args, number)
    elif SCHEDULE == "persistent":
        persistent(args, number)
    elif SCHEDULE == "stream":
        stream(args, number)
    else:
        one_tile(args, number)
