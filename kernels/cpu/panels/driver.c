/* The driver of packed panels. A call is cut into items, each some panels by a block of columns, which threads take in
 * order; one that has run out helps its neighbours. No sum is split between threads, so results repeat bit for bit.
 * A that was not packed beforehand is packed a few panels at a time, as they are needed. */
#include <stdatomic.h>

#include "../abi.h"
#include "../plan.h"
#include "contract.h"
#include "../ranges.h"
#define COARSE (OUT == BF16 || OUT == F16)
#include "../activations.h"
#include "layout.h"
#include "finish.h"
#include "dots.h"
#include "permission.h"

#define TEAM_CYCLES 48000.0    /* below it a team gains a few microseconds, and on a busy machine loses a time slice */
#define THREAD_CYCLES 4000.0   /* the least work that pays for one more thread */
#define MOST_FACTORS (1L << 21) /* of B that a thread keeps; beyond that it prepares one block along K at a time */
#define ITEMS_A_THREAD 3       /* the fewest that balance well */
#define MOST_ITEM_PANELS 32
#define FEW_COLUMNS 24         /* up to which reading A is the work, so threads divide it finely and not the columns */
#define NEIGHBOURS 3
#define NEAR_BYTES 2048        /* how far a panel is prefetched ahead of its use, without LookAhead */

typedef struct {
    _Alignas(2 * LINE) atomic_long next;
} counter;

typedef struct {
    const gemmsmith_plan *plan;
    const gemmsmith_call *call;
    const micro_kernel *kernel;
    matrix a, b;
    long length, depth, panels;                 /* K in elements and in words */
    long group, item_panels, block_columns, block_depth, held_depth;
    long row_items, column_items, items, threads;
    int dots, by_blocks;
    counter *counters;
    _Atomic int failed;
} job;

/* A thread's scratch memory, and the part of B that lies in it. */
typedef struct {
    vector *sums;
    real *panels, *factors;
    whole *offsets;
    long sums_stride, held_block, held_word;
} bench;

typedef struct {
    long block, entry; /* the block of columns counts through the batch */
    range panels, columns;
    int final;                 /* another thread takes the next */
    long tiles, least, longer; /* the first `longer` tiles have one more than the `least` columns, or matrix registers */
} item;

INLINE item item_at(const job *j, long index, int final) {
    const long block = index / j->row_items, first = index % j->row_items * j->item_panels;
    const range columns = part_of(j->call->n, j->kernel->side, j->column_items, block % j->column_items);
    const long count = columns.to - columns.from, units = ceil_div(count, j->kernel->side), tiles = ceil_div(count, j->kernel->columns);
    const range panels = {first, MIN(first + j->item_panels, j->panels)};
    return (item){block, block / j->column_items, panels, columns, final, tiles, units / tiles, units % tiles};
}

INLINE range tile_columns(const job *j, const item *it, long index) {
    const long first = it->columns.from + (index * it->least + MIN(index, it->longer)) * j->kernel->side;
    return (range){first, MIN(first + (it->least + (index < it->longer)) * j->kernel->side, it->columns.to)};
}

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
    const matrix a = of_entry(j->a, it->entry * j->call->stride_a);
    t->a = own->panels, t->a_stride = j->block_depth * WIDTH;
    pack_panels(own->panels, t->a_stride, a, j->call->m, panels, depth, j->length);
    if (a.step == 1 && j->block_depth >= j->depth) t->ahead = element(a, panel_rows(j->call->m, next).from, 0);
    else t->ahead = (const char *)t->a, t->ahead_step = 0;
}

/* The parts of D that are complete once these panels are. Returns how many there are. */
INLINE long aim_at_d(target *targets, const job *j, const item *it, range panels) {
    long count = 0;
    for (long p = panels.from; p < panels.to; p++)
        if (!GATED || p % 2) targets[count++] = target_of(j->call, it->entry, panel_rows(j->call->m, p - GATED), p - GATED - panels.from);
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
    t->sums = own->sums + (now->deep ? panels.from - it->panels.from : kept * panels.from % 2) * t->sums_stride + kept * 2 * before;
    for (long i = 0; i < count; i++) prefetch_target(j->call, targets + i, columns);
    j->kernel->multiply(t, panels.to - panels.from, columns.to - columns.from);
    for (long i = 0; i < count; i++) finish(j->call, targets + i, columns, t->sums + targets[i].panel * t->sums_stride, t->sums_stride);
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

static void multiply_item(const job *j, bench *own, const item *it) {
    tile t = {.sums_stride = own->sums_stride, .b_pitch = factor_pitch(j->held_depth)};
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
    const long sums = round_up(j->item_panels * stride * LANES, LINE), panels = !j->plan->packed * (j->by_blocks ? j->item_panels : j->group) * j->block_depth * WIDTH;
    const long factors = columns * factor_pitch(j->held_depth);
    real *const memory = j->plan->pool->scratch(0, (sums + panels + factors + columns) * REAL_BYTES);
    *own = (bench){(vector *)memory, memory + sums, memory + sums + panels, (whole *)memory + sums + panels + factors, stride, -1, -1};
    return memory != NULL;
}

static void work(void *argument, int thread) {
    job *const j = argument;
    bench own;
    if (!j->dots && !set_up(&own, j)) {
        j->failed = GEMMSMITH_NO_SCRATCH;
        return;
    }
    if (j->kernel->begin) j->kernel->begin(j->block_columns);
    for (long turn = 0; turn < MIN(j->threads, 1 + NEIGHBOURS); turn++) {
        const long owner = (thread + turn) % j->threads;
        const range share = part_of(j->items, 1, j->threads, owner);
        for (long index; (index = share.from + j->counters[owner].next++) < share.to;) {
            const item it = item_at(j, index, index + 1 == share.to);
            if (j->dots) dot_item(j, &it);
            else multiply_item(j, &own, &it);
        }
    }
    if (j->kernel->end) j->kernel->end();
}

static matrix matrix_of(const void *at, long leading, int along_k) {
    return along_k ? (matrix){at, leading, 1} : (matrix){at, 1, leading};
}

/* Chooses the threads, and cuts items that are as large as the plan allows while each thread still has a few. */
static void divide(job *j) {
    const gemmsmith_plan *const plan = j->plan;
    const micro_kernel *const kernel = j->kernel;
    const long n = j->call->n, batch = j->call->batch, tiles = ceil_div(n, kernel->columns);
    const double products = (double)n * PARTS / (kernel->side > 1 ? 4 : 1), reading = VECTOR_BYTES / 4;
    const double cycles = (double)batch * j->panels * (j->depth * (products + reading) + 8 * n);
    j->threads = cycles < TEAM_CYCLES ? 1 : MIN(plan->pool->threads(plan->threads), cycles / THREAD_CYCLES);

    j->group = kernel->panels;
    while (j->group < kernel->most_panels && 2 * j->group * n <= kernel->panels * kernel->columns) j->group *= 2;
    const long wanted = j->threads > 1 ? j->threads * ITEMS_A_THREAD : 1, fewest = GATED || j->dots ? 2 : 1;
    while (j->group > fewest && batch * j->panels < j->group * wanted && (j->group > kernel->panels || n <= FEW_COLUMNS)) j->group /= 2;
    const long unit = MAX(fewest, j->group);

    j->column_items = ceil_div(n, MAX(plan->block_n, kernel->columns));
    if (plan->thread_split == 2 && batch < j->threads && n >= j->threads * 2 * FEW_COLUMNS)
        j->column_items = round_up(j->column_items, j->threads);
    j->column_items = MIN(MAX(j->column_items, ceil_div(n <= FEW_COLUMNS ? j->threads : wanted, batch * ceil_div(j->panels, unit))), tiles);
    j->block_columns = MIN(n, ceil_div(ceil_div(n, kernel->side), j->column_items) * kernel->side);

    const long most = MAX(plan->block_k / PER_WORD, CHUNK);
    const int whole_k = j->depth <= most || (tiles == 1 && plan->packed && !plan->look_ahead);
    j->held_depth = j->depth * PARTS * round_up(j->block_columns, kernel->side) <= MOST_FACTORS ? j->depth : 0;
    j->block_depth = whole_k && j->held_depth == j->depth ? j->depth : round_up(ceil_div(j->depth, ceil_div(j->depth, most)), CHUNK);
    if (!j->held_depth) j->held_depth = j->block_depth;

    const long fair = batch * j->column_items * j->panels / (2 * wanted);
    j->item_panels = MAX(unit, MIN(MIN(plan->block_m / WIDTH, fair), MIN(j->panels, MOST_ITEM_PANELS)) / unit * unit);
    j->row_items = ceil_div(j->panels, j->item_panels), j->items = batch * j->column_items * j->row_items;
    j->threads = MIN(j->threads, j->items);
}

int gemmsmith_run(const gemmsmith_plan *plan, const gemmsmith_call *call) {
    if (!permitted()) return GEMMSMITH_NO_INSTRUCTIONS;
    if (call->m < 1 + GATED || call->n < 1 || call->batch < 1) return 0;
    job j = {plan, call, plan->kernel, matrix_of(call->a, call->lda, call->trans_a), matrix_of(call->b, call->ldb, !call->trans_b)};
    j.length = call->alpha ? call->k : 0; /* as in BLAS, alpha = 0 reads neither A nor B */
    j.depth = panel_depth(j.length), j.panels = panel_count(call->m);
    j.dots = !plan->packed && call->n <= DOT_COLUMNS && j.a.step == 1 && j.b.step == 1;
    j.by_blocks = !plan->packed && (plan->pack_a || j.a.step != 1);
    divide(&j);
    counter counters[j.threads];
    for (long i = 0; i < j.threads; i++) atomic_init(&counters[i].next, 0);
    j.counters = counters;
    plan->pool->run(work, &j, j.threads);
    return j.failed;
}

#include "../entries.h"

static void pack_share(void *argument, int thread) {
    const job *const j = argument;
    const range share = part_of(j->panels, 1, j->threads, thread);
    const long stride = j->depth * WIDTH;
    for (range some = {0, share.from}; some.to < share.to;) {
        some = (range){some.to, MIN(some.to + 4 * MOST_PANELS, share.to)};
        pack_panels((real *)j->plan->packed + some.from * stride, stride, j->a, j->call->m, some, (range){0, j->depth}, j->call->k);
    }
}

long gemmsmith_packed_bytes(long m, long k) { return panel_count(m) * panel_depth(k) * WIDTH * REAL_BYTES; }

/* Lays the call's A out at the plan's `packed`. */
int gemmsmith_pack(const launch *l) {
    if (!permitted()) return GEMMSMITH_NO_INSTRUCTIONS;
    job j = {&l->plan, &l->call, .a = matrix_of(l->call.a, l->call.lda, l->call.trans_a)};
    j.depth = panel_depth(l->call.k), j.panels = panel_count(l->call.m);
    j.threads = MAX(1, MIN(l->plan.pool->threads(l->plan.threads), j.panels * j.depth / (long)THREAD_CYCLES));
    l->plan.pool->run(pack_share, &j, j.threads);
    return 0;
}
