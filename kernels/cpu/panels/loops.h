/* One thread's loops over an item: blocks along K, and within each the panels and the tiles of columns. */

#define NEAR_BYTES 2048 /* how far a panel is prefetched ahead of its use, without LookAhead */

/* A thread's scratch memory, and the part of B that lies in it. */
typedef struct {
    vector *sums;
    real *panels, *factors;
    whole *offsets;
    long sums_stride, held_block, held_word;
} bench;

INLINE matrix of_entry(matrix m, long offset) { return (matrix){m.at + offset * SIZE(IN), m.pitch, m.step}; }

/* Makes sure that the words `depth` of an item's columns are prepared. Returns how many words lie before them. */
INLINE long hold_b(const job *j, bench *own, const item *it, range depth) {
    const long first = j->held_depth < j->depth ? depth.from : 0, pitch = factor_pitch(j->held_depth);
    const matrix b = of_entry(j->b, it->entry * j->call->stride_b);
    const long last = MIN(first + j->held_depth, j->depth), band = b.step == 1 ? MAX(last - first, 1) : CHUNK;
    if (own->held_block != it->block || own->held_word != first)
        for (long word = first; word == first || word < last; word += band) /* a band of rows is read from end to end */
            for (long index = 0; index < it->tiles; index++) {
                const range columns = tile_columns(j, it, index), held = {word, MIN(word + band, last)};
                const long before = columns.from - it->columns.from;
                prepare_tile(own->factors + before * pitch, own->offsets + before, pitch, j->kernel->side, b, columns, held,
                             word - first, j->length);
            }
    own->held_block = it->block, own->held_word = first;
    return depth.from - first;
}

/* Points the tile at some panels, and its prefetches at those that follow them. */
INLINE void aim_at_a(tile *t, const job *j, bench *own, const item *it, range panels, range depth) {
    const int down = panels.to < it->panels.to || depth.to == j->depth;
    const long next = down ? panels.to % j->panels : it->panels.from;
    const long next_word = panels.to < it->panels.to ? depth.from : down ? 0 : depth.to;
    t->ahead_step = ceil_div(STEPS * WIDTH * REAL_BYTES, it->tiles);
    if (j->plan->packed) {
        const real *const packed = j->plan->packed;
        t->a_stride = j->depth * WIDTH, t->a = packed + panels.from * t->a_stride + depth.from * WIDTH;
        t->ahead = (const char *)(packed + next * t->a_stride + next_word * WIDTH);
        if (it->tiles == 1 && !j->plan->look_ahead) t->ahead = (const char *)t->a + NEAR_BYTES;
        else if (it->final && down && panels.to == it->panels.to) t->ahead = (const char *)t->a, t->ahead_step = 0;
        return;
    }
    t->a = own->panels, t->a_stride = j->block_depth * WIDTH;
#if WEIGHTS
    decode_panels(own->panels, t->a_stride, coded_at(j->a.at, j->scales, j->call->k), j->call->m, panels, depth);
    t->ahead = (const char *)t->a, t->ahead_step = 0;
#else
    const matrix a = of_entry(j->a, it->entry * j->call->stride_a);
    pack_panels(own->panels, t->a_stride, a, j->call->m, panels, depth, j->length);
    if (a.step == 1 && j->block_depth >= j->depth) t->ahead = element(a, panel_rows(j->call->m, next).from, 0);
    else t->ahead = (const char *)t->a, t->ahead_step = 0;
#endif
}

/* The parts of D that are complete once these panels are. Returns how many there are. */
INLINE long aim_at_d(target *targets, const job *j, const item *it, range panels) {
    long count = 0;
    for (long p = panels.from; p < panels.to; p++)
        if (!GATED || p % 2)
            targets[count++] = target_of(j->call, it->entry, panel_rows(j->call->m, p - GATED), p - GATED - panels.from);
    return count;
}

/* One block along K of an item. */
typedef struct {
    range depth;
    long skipped;   /* factors of each prepared column that lie before it */
    int deep, last; /* there are other blocks; none follows */
} pass;

INLINE const real *factors_at(const job *j, const bench *own, const item *it, const pass *now, range columns) {
    const long stacked = j->kernel->side > 1 ? j->kernel->side : columns.to - columns.from;
    return own->factors + (columns.from - it->columns.from) * factor_pitch(j->held_depth) + now->skipped * stacked;
}

/* The tile already points at its panels. Its sums have a place of their own only if they must outlast it. */
INLINE void multiply_tile(tile *t, const job *j, const bench *own, const item *it, const pass *now, range panels,
                          range columns, const target *targets, long count) {
    const long before = columns.from - it->columns.from, kept = now->deep || (GATED && j->group == 1);
    t->b = factors_at(j, own, it, now, columns), t->offsets = now->skipped ? NULL : own->offsets + before;
    const long slot = now->deep ? panels.from - it->panels.from : kept ? panels.from % 2 : 0;
    t->sums = own->sums + slot * t->sums_stride + kept * 2 * before;
    for (long i = 0; i < count; i++) prefetch_target(j->call, targets + i, columns);
    j->kernel->multiply(t, panels.to - panels.from, columns.to - columns.from);
    for (long i = 0; i < count; i++)
        finish(j->call, targets + i, columns, t->sums + targets[i].panel * t->sums_stride, t->sums_stride);
}

/* A few panels stay in the L1 cache while B passes them, and the next are fetched meanwhile. */
INLINE void panel_by_panel(tile *t, const job *j, bench *own, const item *it, const pass *now) {
    for (range panels = {0, it->panels.from}; panels.to < it->panels.to;) {
        panels = (range){panels.to, MIN(panels.to + j->group, it->panels.to)};
        aim_at_a(t, j, own, it, panels, now->depth);
        target targets[MOST_PANELS];
        const long count = now->last ? aim_at_d(targets, j, it, panels) : 0;
        for (long index = 0; index < it->tiles; index++, t->ahead += t->depth / STEPS * t->ahead_step)
            multiply_tile(t, j, own, it, now, panels, tile_columns(j, it, index), targets, count);
    }
}

/* All the item's panels are packed at once, and stay in the L2 cache. They pass each tile of B while the next is fetched. */
INLINE void tile_by_tile(tile *t, const job *j, bench *own, const item *it, const pass *now) {
    const long groups = ceil_div(it->panels.to - it->panels.from, j->group);
    t->a_stride = j->block_depth * WIDTH, t->ahead_step = ceil_div(j->kernel->columns * PIECE * REAL_BYTES, groups);
    const matrix a = of_entry(j->a, it->entry * j->call->stride_a);
    pack_panels(own->panels, t->a_stride, a, j->call->m, it->panels, now->depth, j->length);
    target targets[groups][j->group];
    long counts[groups];
    for (long index = 0; index < it->tiles; index++) {
        t->ahead = (const char *)factors_at(j, own, it, now, tile_columns(j, it, (index + 1) % it->tiles));
        for (long g = 0; g < groups; g++, t->ahead += t->depth / STEPS * t->ahead_step) {
            const range panels = {it->panels.from + g * j->group, MIN(it->panels.from + (g + 1) * j->group, it->panels.to)};
            if (!index) counts[g] = now->last ? aim_at_d(targets[g], j, it, panels) : 0;
            t->a = own->panels + g * j->group * t->a_stride;
            multiply_tile(t, j, own, it, now, panels, tile_columns(j, it, index), targets[g], counts[g]);
        }
    }
}

/* Short runs cost nothing while memory is the limit, and there a BLAS too keeps many partial sums. */
INLINE long run_of(long columns) { return !LINEAR ? 512 : columns <= 8 ? 32 : columns <= FEW_COLUMNS ? 64 : 128; }

static void multiply_item(const job *j, bench *own, const item *it) {
    tile t = {.sums_stride = own->sums_stride, .b_pitch = factor_pitch(j->held_depth), .run = run_of(j->call->n)};
    pass now = {.deep = j->block_depth < j->depth};
    while (!now.last) {
        now.depth = (range){now.depth.to, MIN(now.depth.to + j->block_depth, j->depth)};
        now.skipped = hold_b(j, own, it, now.depth) * PARTS, now.last = now.depth.to == j->depth;
        t.depth = now.depth.to - now.depth.from, t.add = now.depth.from > 0;
        if (j->by_blocks) tile_by_tile(&t, j, own, it, &now);
        else panel_by_panel(&t, j, own, it, &now);
    }
}

static void dot_item(const job *j, const item *it) {
    const matrix a = of_entry(j->a, it->entry * j->call->stride_a), b = of_entry(j->b, it->entry * j->call->stride_b);
    vector sums[2][2 * DOT_COLUMNS];
    target targets[2];
    for (long p = it->panels.from; p < it->panels.to; p += 2) {
        for (long i = 0; i < 2; i++) dot_panel(sums[i], a, j->call->m, p + i, b, j->call->n, j->length);
        const long count = aim_at_d(targets, j, it, (range){p, p + 2});
        for (long i = 0; i < count; i++) finish(j->call, targets + i, it->columns, sums[i], 2 * DOT_COLUMNS);
    }
}

static int set_up(bench *own, const job *j) {
    const long columns = round_up(j->block_columns, j->kernel->side), stride = 2 * columns + LINE / VECTOR_BYTES;
    const long sums = round_up(j->item_panels * stride * LANES, LINE);
    const long panels = j->plan->packed ? 0 : (j->by_blocks ? j->item_panels : j->group) * j->block_depth * WIDTH;
    const long factors = columns * factor_pitch(j->held_depth);
    real *const memory = j->plan->pool->scratch(0, (sums + panels + factors + columns) * REAL_BYTES);
    if (!memory) return 0;
    real *const prepared = memory + sums + panels;
    *own = (bench){(vector *)memory, memory + sums, prepared, (whole *)(prepared + factors), stride, -1, -1};
    return 1;
}
