# The weighted sum of each token's experts' results, always in the same order. A workgroup writes BLOCK of one token's.


@triton.jit
def combine(results, d, routing):
    token, along = tl.program_id(0) // d.blocks, tl.program_id(0) % d.blocks * BLOCK + tl.arange(0, BLOCK)
    total = tl.full((BLOCK,), 0, tl.float32)
    await_inputs()
    for first in tl.range(0, routing.top_k, SLOTS, num_stages=1):
        slots = first + tl.arange(0, SLOTS)
        pairs, inside = token * routing.top_k + slots, slots < routing.top_k
        places, shares = tl.load(routing.places + pairs, inside, other=-1), tl.full((SLOTS,), 0, tl.float32)
        for i in tl.static_range(len(SHARE_TYPES)):
            pointers = routing.shares.to(tl.pointer_type(SHARE_TYPES[i])) + pairs
            shares += tl.load(pointers, inside & (routing.share_type == i), other=0).to(tl.float32)
        lines, served = results.pointer + places.to(tl.int64) * results.ld, places >= 0
        values = tl.load(lines[:, None] + along[None, :], served[:, None] & (along < d.length)[None, :], other=0)
        total += tl.sum(values.to(tl.float32) * tl.where(served, shares, 0)[:, None], 0)
    tl.store(d.pointer + token.to(tl.int64) * d.ld + along, total, along < d.length)
