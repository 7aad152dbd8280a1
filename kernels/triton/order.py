# Sorts the pairs of a token and one of its experts by expert, keeping the tokens' order. A workgroup serves one expert,
# and counts for itself how many pairs come before its own, so none waits for another and every run sorts alike.


@triton.jit
def experts_of(routing, pairs):
    """-1 for an id outside the range. An id of 64 bits is two words."""
    inside, words = pairs < routing.pairs, routing.ids + (pairs.to(tl.int64) << routing.wide)
    low, high = tl.load(words, inside, other=-1), tl.load(words + 1, inside & (routing.wide != 0), other=0)
    return tl.where((high == 0) & (low >= 0) & (low < routing.experts), low, -1)


@triton.jit
def place_block(routing, target, pairs, ids, place):
    """Gives this expert's pairs the places from `place` on, and returns the next."""
    expert = tl.program_id(0)
    own = ids == expert
    places = place + tl.cumsum(own.to(tl.int32), 0) - 1
    tl.store(target.lines + places, pairs // routing.top_k, own)
    unserved = (ids < 0) & (pairs < routing.pairs) & (expert == 0)
    tl.store(target.places + pairs, tl.where(own, places, -1), own | unserved)
    return place + tl.sum(own.to(tl.int32))


@triton.jit
def earlier(ids):
    return ((ids >= 0) & (ids < tl.program_id(0))).to(tl.int32)


@triton.jit
def order(routing, target):
    await_inputs()
    if routing.pairs <= FEW:
        few = tl.arange(0, FEW)
        their_ids = experts_of(routing, few)
        place = place_block(routing, target, few, their_ids, tl.sum(earlier(their_ids)))
    else:
        block, counts = tl.arange(0, BLOCK), tl.full((BLOCK,), 0, tl.int32)
        for first in tl.range(0, routing.pairs, BLOCK, num_stages=1):
            counts += earlier(experts_of(routing, first + block))
        place = tl.sum(counts)
        for first in tl.range(0, routing.pairs, BLOCK, num_stages=1):
            place = place_block(routing, target, first + block, experts_of(routing, first + block), place)
    tl.store(target.offsets + tl.program_id(0), place)
