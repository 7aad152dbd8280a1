# Rounds x to e4m3, with a scale for each GROUP values of a token, that takes the largest of them to 448.
#
# Read as fnuz, the same bits mean half as much, and the negative zero is a NaN. So there an x that is GIVEN as e4m3 is
# copied without those.


@triton.jit
def quantise(x, codes, size):
    pieces = tl.program_id(0) * PIECES + tl.arange(0, PIECES)
    tokens, groups, inside = pieces // size.groups, pieces % size.groups, pieces < size.tokens * size.groups
    along = tl.arange(0, GROUP)[None, :]
    source = (x.pointer + tokens.to(tl.int64) * x.ld + groups * GROUP)[:, None] + along
    target = (codes.pointer + pieces.to(tl.int64) * GROUP)[:, None] + along
    await_inputs()
    values = tl.load(source, inside[:, None], other=0)
    if GIVEN:
        values = tl.where(values == -128, 0, values)
    else:
        values = values.to(tl.float32)
        scales = tl.div_rn(tl.maximum(tl.max(tl.abs(values), 1), 1e-30), 448.0)
        tl.store(codes.scales + groups.to(tl.int64) * size.tokens + tokens, scales, inside)
        values *= tl.div_rn(0.5 if CODE.is_fp8e4b8() else 1.0, scales)[:, None]
        values = values.to(CODE).to(tl.int8, bitcast=True)
    tl.store(target, values, inside[:, None])
