# Tiles of A and B, and their product over a range of K steps.
#
# Side 0 is A and M; side 1 is B and N. SWAP computes the transposed product, which puts N on the accumulator's
# first axis. A tile whose side is no power of two is a sum of sub-tiles that are. Every value is a tuple of PARTS
# tensors: one, or a real and an imaginary one.
#
# If GATED, the first half of a sub-tile's rows are the gate's and the rest are those that lie M / 2 further on, so
# one product gives both factors of half as many rows of D. Places along M are always counted in rows of D.


@triton.jit
def spread(vector, SIDE: tl.constexpr):
    """A vector along M or N, shaped to broadcast over an accumulator."""
    return tl.expand_dims(vector, 1 - (SIDE ^ SWAP))


@triton.jit
def window(x, batch, line, start, lines, LINES: tl.constexpr, WIDTH: tl.constexpr, AXIS: tl.constexpr):
    """Pointers to LINES x WIDTH elements of a matrix, contiguous along AXIS, and which of them lie inside it.

    Only the corner's address takes 64 bits, so that AMD targets can use buffer instructions.
    """
    corner = x.pointer + batch.to(tl.int64) * x.stride + line.to(tl.int64) * x.ld + start * PARTS
    across = tl.expand_dims(tl.arange(0, LINES), AXIS)
    along = tl.expand_dims(tl.arange(0, WIDTH * PARTS), 1 - AXIS)
    if LONGEST_LINE:
        tl.assume(x.ld >= 0)
        tl.assume(x.ld <= LONGEST_LINE)
    inside = (across < lines - line) & (along < x.length - start * PARTS)
    return corner + (across * x.ld + along), inside


@triton.jit
def read_halves(x, batch, line, start, lines, LINES: tl.constexpr, WIDTH: tl.constexpr, AXIS: tl.constexpr):
    """LINES / 2 lines from each half of a matrix, one after the other. Each half has `lines` lines."""
    corner, apart = x.pointer + line.to(tl.int64) * x.ld + start, lines * x.ld
    if GROUPED:
        corner += batch.to(tl.int64) * x.stride
    places = tl.expand_dims(tl.arange(0, LINES), AXIS)
    across, along = places % (LINES // 2), tl.expand_dims(tl.arange(0, WIDTH), 1 - AXIS)
    if LONGEST_LINE:
        tl.assume(x.ld >= 0)
        tl.assume(x.ld <= LONGEST_LINE)
        tl.assume(apart >= 0)
        tl.assume(apart <= LONGEST_HALF)
    inside = (across < lines - line) & (along < x.length - start)
    return (tl.load(corner + (places // (LINES // 2) * apart + across * x.ld + along), inside, other=0.0),)


@triton.jit
def read(x, batch, line, start, lines, LINES: tl.constexpr, WIDTH: tl.constexpr, AXIS: tl.constexpr):
    """The elements of a `window`, with zeros outside the matrix."""
    if PARTS == 1:
        pointers, inside = window(x, batch, line, start, lines, LINES, WIDTH, AXIS)
        parts = (tl.load(pointers, inside, other=0.0),)
    else:
        pointers, inside = window(x, batch, line, start, lines, LINES, WIDTH, 1)
        parts = tl.split(tl.load(pointers, inside, other=0.0).reshape(LINES, WIDTH, 2))
        if AXIS == 0:
            parts = (parts[0].T, parts[1].T)
    return parts


@triton.constexpr_function
def largest(dtype):
    return {"fp8e4nv": 448.0, "fp8e4b8": 240.0}.get(dtype.name, 57344.0)


@triton.jit
def narrow(x, TYPE: tl.constexpr):
    """Rounds to nearest. Integers and 8-bit floats saturate."""
    if x.dtype != TYPE:
        if TYPE.is_fp8():
            x = tl.clamp(x.to(tl.float32), -largest(TYPE), largest(TYPE), propagate_nan=tl.PropagateNan.ALL)
        elif TYPE.is_int():
            if x.dtype.is_floating():
                x = tl.floor(x + 0.5)
            x = tl.minimum(tl.maximum(x, TYPE.get_int_min_value()), TYPE.get_int_max_value())
        elif x.dtype.is_fp8() and not TYPE.is_fp16():
            x = x.to(tl.float16)
    return x.to(TYPE)


@triton.jit
def fetch(args, batch, first, k, SIDE: tl.constexpr, EXTENT: tl.constexpr, WIDTH: tl.constexpr, K_AXIS: tl.constexpr):
    """EXTENT rows of op(A) or columns of op(B), WIDTH elements deep, as they are stored."""
    x = args.a if SIDE == 0 else args.b
    if GATHERED and SIDE == 1:
        parts = read_gathered(x, k, K_AXIS)
    elif TMA:
        entry = tl.where(x.stride == 0, 0, 2 * batch if GATHERED else batch)  # each half of an expert is an entry
        if K_MAJOR[SIDE]:
            tile = args.maps[SIDE].load([entry, first, k]).reshape(EXTENT, WIDTH)
        else:
            tile = args.maps[SIDE].load([entry, k, first]).reshape(WIDTH, EXTENT)
        parts = (tile if K_MAJOR[SIDE] == K_AXIS else tile.T,)
    elif GATED and SIDE == 0:
        parts = read_halves(x, batch, first, k, args.d.length, EXTENT, WIDTH, K_AXIS)
    elif K_MAJOR[SIDE]:
        parts = read(x, batch, first, k, args.size[SIDE], EXTENT, WIDTH, K_AXIS)
    else:
        parts = read(x, batch, k, first, args.size.k, WIDTH, EXTENT, 1 - K_AXIS)
    return parts


@triton.jit
def factor(args, batch, first, k, SIDE: tl.constexpr, EXTENT: tl.constexpr):
    """One K step of what `fetch` gives, as the multiplier takes it."""
    parts = fetch(args, batch, first, k, SIDE, EXTENT, DEPTH, 1 if GEMV else 1 - (SIDE ^ SWAP))
    if CONJUGATE[SIDE]:
        parts = (parts[0], -parts[1])
    return [narrow(narrow(part, MAC[SIDE]), MULTIPLIED[SIDE]) for part in parts]


@triton.jit
def multiply_add(a, b, total):
    """On sm_90, a factor that was converted may stay in registers: see `_amend_ptx` in the family's compiler.py."""
    if GEMV:
        total += a.to(SUM) * b.to(SUM)
    elif SWAP:
        total = tl.dot(b, a, total, input_precision=PRECISION, out_dtype=SUM)
    else:
        total = tl.dot(a, b, total, input_precision=PRECISION, out_dtype=SUM)
    return total


@triton.jit
def accumulate(a, b, total):
    if PARTS == 1:
        total = (multiply_add(a[0], b[0], total[0]),)
    else:
        real = multiply_add(-a[1], b[1], multiply_add(a[0], b[0], total[0]))
        total = (real, multiply_add(a[1], b[0], multiply_add(a[0], b[1], total[1])))
    return total


@triton.jit
def zeros(ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """An empty accumulator. With no matrix instruction, each place of a K step keeps its own sum."""
    if GEMV:
        empty = tl.full((ROWS * COLUMNS, DEPTH), 0, SUM)
    else:
        empty = tl.full((COLUMNS, ROWS) if SWAP else (ROWS, COLUMNS), 0, SUM)
    return (empty,) if PARTS == 1 else (empty, empty)


@triton.jit
def product(args, batch, m, n, first_step, end_step):
    """The sums over these K steps for the tile at (m, n): one accumulator for each of SUB_TILES."""
    if WEIGHTS != "":
        totals = quantised_product(args, batch, m, n, first_step, end_step)
    else:
        totals = plain_product(args, batch, m, n, first_step, end_step)
    return totals


@triton.jit
def plain_product(args, batch, m, n, first_step, end_step):
    totals = ()
    for i in tl.static_range(SUB_TILES):
        totals += (zeros(SIDES[0][i // CUTS[1]], SIDES[1][i % CUTS[1]]),)
    for step in tl.range(first_step, end_step, num_stages=GEMV_STAGES):
        a, b, updated = (), (), ()
        for i in tl.static_range(CUTS[0]):
            a += (factor(args, batch, m + (STARTS[0][i] >> GATED), step * DEPTH, 0, SIDES[0][i]),)
        for i in tl.static_range(CUTS[1]):
            b += (factor(args, batch, n + STARTS[1][i], step * DEPTH, 1, SIDES[1][i]),)
        for i in tl.static_range(SUB_TILES):
            updated += (accumulate(a[i // CUTS[1]], b[i % CUTS[1]], totals[i]),)
        totals = updated
    if GEMV:
        totals = ([spread(tl.sum(part, 1), 1 if TILE[0] == 1 else 0) for part in totals[0]],)
    return totals
