# How workgroups that share a tile's K steps add up their sums.
#
# Each writes its sum to its own slot of the workspace and then counts itself in. The last to arrive adds the slots
# in their order, so the result does not depend on who that is, and nobody waits for a workgroup that may not have
# started. The counter's atomic releases the slot and acquires the others, at device scope.


@triton.jit
def slot_places(args, slot, part, row, column, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Pointers into a slot, which holds PARTS column-major tiles of PITCH rows."""
    corner = args.work.slots + (slot * PARTS + part).to(tl.int64) * (PITCH * TILE[1]) + column * PITCH + row
    return corner + (spread(tl.arange(0, ROWS), 0) + spread(tl.arange(0, COLUMNS), 1) * PITCH)


@triton.jit
def deposit(args, totals, slot, columns):
    for i in tl.static_range(SUB_TILES):
        for part in tl.static_range(PARTS):
            deposit_piece(args, totals[i][part], slot, part, STARTS[0][i // CUTS[1]], STARTS[1][i % CUTS[1]], columns)


@triton.jit
def deposit_piece(args, total, slot, part, row, column, columns):
    ROWS: tl.constexpr = total.shape[SWAP]
    COLUMNS: tl.constexpr = total.shape[1 - SWAP]
    HALF: tl.constexpr = total.shape[1] // 2
    if total.shape[1] > SLOT_SLICE:
        left, right = halves(total)
        deposit_piece(args, left, slot, part, row, column, columns)
        deposit_piece(args, right, slot, part, row + HALF * SWAP, column + HALF * (1 - SWAP), columns)
    else:
        wanted = spread(tl.arange(0, COLUMNS) < columns - column, 1)
        tl.store(slot_places(args, slot, part, row, column, ROWS, COLUMNS), total, wanted)


@triton.jit
def slot_of(first, sharer):
    """A streaming workgroup has two slots: one for a tile that it joins, and one for a tile that it begins."""
    return 2 * first + tl.maximum(2 * sharer, 1) if SCHEDULE == "stream" else first + sharer


@triton.jit
def collect(args, first, sharers, part, column, columns):
    """CHUNK columns of the whole sum. GATHER slots are read at a time, to wait for memory less often."""
    wanted = spread(tl.arange(0, CHUNK[0]) < PITCH, 0) & spread(tl.arange(0, CHUNK[1]) < columns - column, 1)
    total = tl.full(wanted.shape, 0, SUM)
    for sharer in tl.range(0, sharers, GATHER, num_stages=1):
        for i in tl.static_range(GATHER):
            places = slot_places(args, slot_of(first, sharer + i), part, 0, column, CHUNK[0], CHUNK[1])
            total += tl.load(places, wanted & (sharer + i < sharers), other=0, cache_modifier=".cg")
    return total


@triton.jit
def share_tile(args, totals, batch, m, n, counter, first, sharer, sharers):
    """Contributes `totals` as number `sharer` of `sharers`, and writes the tile if the others already have."""
    m_end, n_end = tile_ends(args, m, n)
    deposit(args, totals, slot_of(first, sharer), n_end - n)
    if DRAIN_STORES != "":  # a barrier alone does not wait for the other wavefronts' stores to reach L2
        tl.inline_asm_elementwise(DRAIN_STORES, "=s,~{memory}", [], tl.int32, is_pure=False, pack=1)
    tl.debug_barrier()
    if tl.atomic_add(args.work.counters + counter, 1, sem="acq_rel", scope="gpu") == sharers - 1:
        tl.store(args.work.counters + counter, 0)
        for column in tl.range(0, n_end - n, CHUNK[1], num_stages=1):
            parts = ()
            for part in tl.static_range(PARTS):
                parts += (collect(args, first, sharers, part, column, n_end - n),)
            parts = factors(parts)
            finish(args, parts, batch, m, n + column, m_end, n_end, parts[0].shape[1], False)
