# The product with a quantised A, whose codes are unpacked in registers. core/weights.py has the layouts.
#
# If PROMOTED, a step lies within one group, and its sums are scaled in f32. Otherwise the weights are scaled, in the
# type that is multiplied. With X_SCALES, B holds 8-bit floats too, and both are multiplied as they are.

HALF_FLOAT = constant(MULTIPLIED[0] == tl.float16)
PAIRED_FMA = constant(f"fma.rn.{'f16x2' if HALF_FLOAT else 'bf16x2'} $0, $1, $2, $3;")


@triton.jit
def first_scales(args, batch, m):
    """Pointers to the first scale of each of the tile's rows. Rows past the last take that one's."""
    if TILE[0] <= BLOCK_ROWS and not GATED:
        rows = m
    else:
        places = tl.arange(0, TILE[0])
        rows = tl.minimum(m + places % HEIGHT + places // HEIGHT * args.d.length, args.size.m - 1)
    e = args.extra
    return e.scales + batch.to(tl.int64) * e.scales_stride + (rows // BLOCK_ROWS).to(tl.int64) * e.scales_ld


@triton.jit
def step_scales(args, first, step):
    """[rows, groups of this step], or one for each row if the step lies within a group."""
    if DEPTH > GROUP:
        groups = step * (DEPTH // GROUP) + tl.arange(0, DEPTH // GROUP)
        words = tl.load(first[:, None] + groups[None, :], (groups < args.extra.scales_ld)[None, :], other=0)
    else:
        words = tl.load(first + step // (GROUP // DEPTH))
    return words


@triton.jit
def as_factors(words):
    if WEIGHTS == "int4":
        words = (words & -16).to(tl.float32, bitcast=True)
    elif WEIGHTS == "mxfp4":
        words = ((words.to(tl.int32) & 255) << 23).to(tl.float32, bitcast=True)
    return words


@triton.jit
def over_step(values):
    """What `step_scales` gave, for each weight of the step."""
    if DEPTH > GROUP:
        values = values[:, :, None].broadcast_to(TILE[0], DEPTH // GROUP, GROUP).reshape(TILE[0], DEPTH)
    else:
        values = values[:, None]
    return values


@triton.jit
def as_multiplied(bits):
    return bits.to(tl.int16).to(MULTIPLIED[0], bitcast=True)


@triton.jit
def side_by_side(pairs):
    """Words that each hold two numbers of the type that is multiplied, as those numbers."""
    return tl.join(as_multiplied(pairs), as_multiplied(pairs >> 16)).reshape(TILE[0], DEPTH)


@triton.jit
def nibbles(byte, BITS: tl.constexpr):
    """A byte's two codes, each at the low end of half a word that holds BITS besides."""
    if PTX:  # left to itself, the compiler takes the halves apart, in four instructions
        pairs = tl.inline_asm_elementwise(
            "lop3.b32 $0, $1, 0xF000F, $2, 0xEA;", "=r,r,r", [byte * 0x1001, BITS * 0x10001], tl.int32, True, 1
        )
    else:
        pairs = byte * 0x1001 & 0xF000F | BITS * 0x10001
    return pairs


@triton.jit
def fused(x, y, z):
    """x * y + z. NVIDIA's assembler, left to itself, works on pairs that do not share a register."""
    if PTX:
        y, z = tl.cast(y, x.dtype), tl.cast(z, x.dtype)
        x = tl.inline_asm_elementwise(PAIRED_FMA, "=r,r,r,r", [x, y, z], x.dtype, True, 2)
    else:
        x = x * y + z
    return x


@triton.jit
def unpacked(codes, words):
    """The weights before their scale, exactly. Bits are put in place, which is quicker than any conversion.

    An integer goes below the leading one of a number whose last place is 1. A small float goes to the low end of the
    exponent, which makes it too small by a power of two, its subnormal numbers too.
    """
    byte = codes.to(tl.uint8, bitcast=True).to(tl.int32)
    if WEIGHTS == "int4":
        ONE: tl.constexpr = 0x6400 if HALF_FLOAT else 0x4300
        values = fused(side_by_side(nibbles(byte, ONE)), 1.0, over_step(as_multiplied(words & 15 | ONE | 0x8000)))
    elif WEIGHTS == "mxfp4":
        pairs = byte * 0x1001
        pairs = (pairs & 0x70007) << (9 if HALF_FLOAT else 6) | (pairs & 0x80008) << 12
        values = side_by_side(pairs) * (2.0**14 if HALF_FLOAT else 2.0**126)
    elif WEIGHTS == "int8":
        values = codes.to(MULTIPLIED[0])
    elif CONVERTS_E4M3:
        values = codes.to(tl.float8e4nv, bitcast=True).to(tl.float16)
        if not HALF_FLOAT:  # the upper half of an f32 holds it exactly, and a conversion to bf16 is slow
            values = as_multiplied(values.to(tl.float32).to(tl.int32, bitcast=True) >> 16)
    else:
        bits = (byte & 127) << (7 if HALF_FLOAT else 4) | (byte & 128) << 8
        values = as_multiplied(bits) * (2.0**8 if HALF_FLOAT else 2.0**120)
    return values


@triton.jit
def quantised_product(args, batch, m, n, first_step, end_step):
    e, total, first = args.extra, zeros(TILE[0], TILE[1])[0], first_scales(args, batch, m)
    if X_SCALES:
        tokens = e.x_scales + tl.minimum(n + tl.arange(0, TILE[1]), args.size.n - 1).to(tl.int64) * e.token_step
    for step in tl.range(first_step, end_step, num_stages=STAGES):  # named, so that the scales are fetched ahead too
        words = step_scales(args, first, step) if GROUP else 0
        if X_SCALES:
            a = factor(args, batch, m, step * DEPTH, 0, TILE[0])[0]
        else:
            a = unpacked(fetch(args, batch, m, step * (DEPTH // PER_BYTE), 0, TILE[0], DEPTH // PER_BYTE, 1)[0], words)
            if GROUP and not PROMOTED:
                a = fused(a, over_step(as_factors(words).to(MULTIPLIED[0])), 0.0)
            a = a.T if SWAP else a
        b = factor(args, batch, n, step * DEPTH, 1, TILE[1])[0]
        if PROMOTED:
            factors = as_factors(words)
            factors = spread(factors, 0) if len(factors.shape) else factors
            if X_SCALES:
                factors *= spread(tl.load(tokens + (step // (GROUP // DEPTH)).to(tl.int64) * e.group_step), 1)
            total += multiply_add(a, b, tl.zeros_like(total)) * factors
        else:
            total = multiply_add(a, b, total)
    if not GROUP:
        total *= spread(tl.load(first), 0)
    if X_SCALES and MAC[0].is_fp8e4b8():  # read as fnuz, each code means half as much
        total *= 4
    return ((total,),)
