# Copies a matrix so that every line starts at an aligned address and ends in zeros up to the next.


@triton.jit
def repack(source, target, size):
    """Works on the target as one flat array, so that short lines fill a workgroup as well as long ones do."""
    entry, block = tl.program_id(0) // size.blocks, tl.program_id(0) % size.blocks
    first = block.to(tl.int64) * BLOCK
    first_line = first // target.ld
    places = (first - first_line * target.ld).to(tl.uint32) + tl.arange(0, BLOCK // VECTOR) * VECTOR
    lines = (places // target.ld.to(tl.uint32)).to(tl.int32)
    along = (places.to(tl.int32) - lines * target.ld)[:, None] + tl.arange(0, VECTOR)[None, :]
    inside = (first_line + lines < size.lines)[:, None]
    starts = source.pointer + entry * source.stride + (first_line + lines) * source.ld
    await_inputs()
    values = tl.load(starts[:, None] + along, inside & (along < source.length), other=0)
    flat = tl.arange(0, BLOCK // VECTOR)[:, None] * VECTOR + tl.arange(0, VECTOR)[None, :]
    tl.store(target.pointer + entry * target.stride + first + flat, values, inside)
