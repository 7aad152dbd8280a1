# From the sums to D: scales, C, bias, the auxiliary output, the activation, the gate and amax. A null pointer is
# an absent operand.
# `n_end` is the first column that is not this workgroup's to write, and `d.length` the first such row.


@triton.jit
def present(pointer):
    return pointer.to(tl.int64, bitcast=True) != 0


@triton.jit
def scale(pointer):
    return tl.load(pointer, present(pointer), other=1)


@triton.jit
def vector(args, pointer, wanted, corner, absent, SIDE: tl.constexpr, EXTENT: tl.constexpr):
    """EXTENT elements of a vector along M or N."""
    places = tl.arange(0, EXTENT)
    inside = (places < args.size[SIDE] - corner[SIDE]) & wanted & present(pointer)
    return tl.load(pointer + corner[SIDE] + places, inside, other=absent).to(SCALAR)


@triton.jit
def bias(args, corner, SIDE: tl.constexpr, EXTENT: tl.constexpr):
    e = args.epilogue
    values = tl.full((EXTENT,), 0, SCALAR)
    for i in tl.static_range(len(BIAS_TYPES)):
        wanted = (e.bias_type == i) & (e.along_n == SIDE)
        values += vector(args, e.bias.to(tl.pointer_type(BIAS_TYPES[i])), wanted, corner, 0.0, SIDE, EXTENT)
    return spread(values, SIDE)


@triton.jit
def tanh(x):
    if APPROXIMATE_TANH:
        y = tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [x], tl.float32, is_pure=True, pack=1)
    elif x.dtype.is_fp64():
        y = 1 - 2 / (tl.exp(2 * x) + 1)
    else:
        root = tl.rsqrt(tl.exp2(x * 2.8853900817779268) + 1)  # a division would take ten instructions
        y = 1 - 2 * root * root
    return y


@triton.jit
def normal_cdf(x):
    """In single precision, by formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7 of erf."""
    if x.dtype.is_fp64():
        y = 0.5 + 0.5 * tl.erf(x * 0.7071067811865476)
    else:
        root = tl.rsqrt(1 + 0.2316418883 * tl.abs(x))
        t = root * root
        series = t * (0.127414796 + t * (-0.142248368 + t * (0.7107068705 + t * (-0.7265760135 + t * 0.5307027145))))
        tail = series * tl.exp2(x * x * -0.7213475204444817)
        y = tl.where(x < 0, tail, 1 - tail)
    return y


@triton.jit
def activate(x, function, p, q):
    """Functions of one form share a branch, since each branch is unrolled over the whole tile."""
    if (function == GELU) | (function == GELUSCALING):
        half = x * tl.where(function == GELU, 0.5, 0.5 * p)
        x = half * tanh(x * (0.7978845608028654 + 0.035677408136300125 * (x * x))) + half
    elif (function == SIGMOID) | (function == TANH):
        sigmoid = function == SIGMOID
        x = tl.where(sigmoid, 0.5, q) * tanh(x * tl.where(sigmoid, 0.5, p)) + tl.where(sigmoid, 0.5, 0.0)
    elif (function == RELU) | (function == CLIPPEDRELU):
        top = tl.where(function == RELU, float("inf"), q)
        x = tl.where(x <= tl.where(function == RELU, 0.0, p), 0, tl.where(x > top, top, x))
    elif (function == ABS) | (function == LEAKYRELU):
        x = tl.where(x > 0, x, x * tl.where(function == ABS, -1.0, p))
    elif MORE_ACTIVATIONS:
        if function == SWISH:
            x = 0.5 * x * (tanh(x * (0.5 * p)) + 1)
        elif function == CLAMP:
            x = tl.where(x < p, p, x)
            x = tl.where(x > q, q, x)
        elif function == GELU_ERF:
            x *= normal_cdf(x)
    return x


@triton.jit
def write(x, parts, batch, m, n, n_end, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    if PARTS == 1:
        pointers, inside = window(x, batch, n, m, n_end, COLUMNS, ROWS, SWAP)
        values = narrow(parts[0], x.pointer.dtype.element_ty)
    else:
        pointers, inside = window(x, batch, n, m, n_end, COLUMNS, ROWS, 1)
        values = tl.join(parts[0], parts[1]) if SWAP else tl.join(parts[0].T, parts[1].T)
        values = values.reshape(COLUMNS, ROWS * 2)
    tl.store(pointers, values, inside)


@triton.jit
def times(x, real, imaginary):
    return x[0] * real - x[1] * imaginary, x[0] * imaginary + x[1] * real


@triton.jit
def complex_result(args, x, batch, m, n, n_end, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    e = args.epilogue
    x = times(x, e.alpha, e.alpha_imaginary)
    if (e.beta != 0) | (e.beta_imaginary != 0):
        c = times(read(args.c, batch, n, m, n_end, COLUMNS, ROWS, SWAP), e.beta, e.beta_imaginary)
        x = (x[0] + c[0], x[1] + c[1])
    return x


@triton.jit
def scaled_and_biased(args, x, corner, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    e = args.epilogue
    alpha = e.alpha
    if SCALE_AB == "Scalar":
        alpha *= scale(e.scale_a) * scale(e.scale_b)
    if SCALE_AB == "Vector":
        alpha *= spread(vector(args, e.scale_a, True, corner, 1, 0, ROWS), 0)
    if ALPHA_VECTOR & 1:
        alpha *= spread(vector(args, e.alpha_vector, e.along_n == 0, corner, 1, 0, ROWS), 0)
    x = x.to(SCALAR) * alpha
    if SCALE_AB == "Vector":
        x *= spread(vector(args, e.scale_b, True, corner, 1, 1, COLUMNS), 1)
    if ALPHA_VECTOR & 2:
        x *= spread(vector(args, e.alpha_vector, e.along_n == 1, corner, 1, 1, COLUMNS), 1)
    if BIAS & 1:
        x += bias(args, corner, 0, ROWS)
    if BIAS & 2:
        x += bias(args, corner, 1, COLUMNS)
    return x


@triton.jit
def plus_c(args, x, batch, m, n, n_end, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    e = args.epilogue
    if USE_BETA and e.beta != 0:
        beta = e.beta * scale(e.scale_c) if SCALE_CD else e.beta
        x += beta * read(args.c, batch, n, m, n_end, COLUMNS, ROWS, SWAP)[0].to(SCALAR)
    return x


@triton.jit
def real_result(args, d, parts, batch, m, n, n_end, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    e = args.epilogue
    x = scaled_and_biased(args, parts[0], (m, n), ROWS, COLUMNS)
    if not LINEAR:
        x = plus_c(args, x, batch, m, n, n_end, ROWS, COLUMNS)
    if AUX and present(e.aux):
        write(Matrix(e.aux, d.stride, d.ld, d.length), (x,), batch, m, n, n_end, ROWS, COLUMNS)
    if ACTIVATION:
        x = activate(x.to(ACTIVATED), e.activation, e.p, e.q)
    if GATED:
        x *= scaled_and_biased(args, parts[1], (m + args.d.length, n), ROWS, COLUMNS)
    if LINEAR:
        x = plus_c(args, x, batch, m, n, n_end, ROWS, COLUMNS)
    if AMAX and present(e.amax):
        inside = spread(tl.arange(0, ROWS) < d.length - m, 0) & spread(tl.arange(0, COLUMNS) < n_end - n, 1)
        peak = tl.max(tl.where(inside, tl.abs(x).to(tl.float32), 0.0))
        tl.atomic_max(e.amax, peak.to(tl.int32, bitcast=True), sem="relaxed")  # such floats order as their bits do
    if SCALE_CD:
        x *= scale(e.scale_d)
    return (x,)


@triton.jit
def halves(x):
    """The left and right halves of an accumulator. Both stay in the registers that hold them."""
    return tl.split(x.reshape(x.shape[0], 2, x.shape[1] // 2).permute(0, 2, 1))


@triton.jit
def factors(parts):
    """A gated accumulator as two parts, the gate's and the up projection's. Any other stays as it is."""
    if GATED:
        gate, up = halves(parts[0] if SWAP else parts[0].T)
        parts = (gate, up) if SWAP else (gate.T, up.T)
    return parts


@triton.jit
def finish(args, parts, batch, m, n, m_end, n_end, WIDEST: tl.constexpr, BY_TMA: tl.constexpr):
    """Writes the piece of D at (m, n), in slices of at most WIDEST along the accumulator's second axis."""
    ROWS: tl.constexpr = parts[0].shape[SWAP]
    COLUMNS: tl.constexpr = parts[0].shape[1 - SWAP]
    HALF: tl.constexpr = parts[0].shape[1] // 2
    if parts[0].shape[1] > WIDEST:
        pairs = [halves(part) for part in parts]
        for i in tl.static_range(2):
            half = [pair[i] for pair in pairs]
            finish(args, half, batch, m + i * HALF * SWAP, n + i * HALF * (1 - SWAP), m_end, n_end, WIDEST, BY_TMA)
    else:
        d = Matrix(args.d.pointer, args.d.stride, args.d.ld, m_end * PARTS)
        if PARTS == 1:
            result = real_result(args, d, parts, batch, m, n, n_end, ROWS, COLUMNS)
        else:
            result = complex_result(args, parts, batch, m, n, n_end, ROWS, COLUMNS)
        if BY_TMA:
            values = narrow(result[0], d.pointer.dtype.element_ty)
            args.maps[2].store([batch, n, m], (values if SWAP else values.T).reshape(1, COLUMNS, ROWS))
        else:
            write(d, result, batch, m, n, n_end, ROWS, COLUMNS)


@triton.jit
def tile_ends(args, m, n):
    """Where the tile at (m, n) stops. Its sub-tiles may reach further, since none is narrower than 16."""
    return m + tl.minimum((args.d.length if PARTS == 1 else args.size.m) - m, HEIGHT), n + tl.minimum(
        args.size.n - n, TILE[1]
    )


@triton.jit
def finish_tile(args, totals, batch, m, n):
    m_end, n_end = tile_ends(args, m, n)
    for i in tl.static_range(SUB_TILES):
        row, column = m + (STARTS[0][i // CUTS[1]] >> GATED), n + STARTS[1][i % CUTS[1]]
        finish(args, factors(totals[i]), batch, row, column, m_end, n_end, SLICE, TMA_STORE)
