/* The driver of f32 and f64 GEMMs: it orients a call, divides it between threads, and gathers what they summed. */
#include <stdatomic.h>

#include "abi.h"
#include "plan.h"
#include "vector.h"
#include "ranges.h"
#include "tile.h"
#include "pack.h"
#define COARSE 0
#include "activations.h"
#include "epilogue.h"
#include "blocks.h"

#define THREAD_CYCLES 6000.0       /* the least work that pays for one more thread */
#define TURN_CYCLES 400000.0       /* the least work of a thread that pays for taking pieces in turn */
#define REPACKED_PIECE 96          /* the shortest piece for which the other operand is packed again */
#define MOST_PARTIALS (1L << 22)   /* elements; K is split less where the partial sums would be more */
#define STAGE_ELEMENTS (1L << 16)  /* of a result that is summed in scratch memory at a time */

static long row_unit(const job *j) { return j->kernel->kind == DOT ? j->kernel->mr : LANES; }
static long partial_pitch(const job *j) { return round_up(j->rows, LINE / REAL_BYTES); }
static long partial_size(const job *j) { return partial_pitch(j) * j->columns; }

static void finish_sums(const job *j, long entry, range rows, range columns, const real *sums, long pitch) {
    const long height = rows.to - rows.from, width = columns.to - columns.from;
    if (j->swap) finish_transposed(j->call, (patch){entry, columns.from, width, rows.from, height}, sums, pitch);
    else finish(j->call, (patch){entry, rows.from, height, columns.from, width}, sums, pitch, j->call->alpha, j->call->beta);
}

/* Sums a share in scratch memory, piece by piece, and turns each piece into D. */
static void multiply_staged(const job *j, const share *s, real *stage) {
    const long few_columns = MIN(s->columns.to - s->columns.from, 256);
    const long height = even_block(s->rows, STAGE_ELEMENTS / few_columns / 2, j->kernel->mr);
    share piece = *s;
    piece.sums = stage, piece.pitch = round_up(height, LANES);
    const long width = even_block(s->columns, MAX(STAGE_ELEMENTS / piece.pitch - j->kernel->nr, 1), j->kernel->nr);
    for (long entry = s->entries.from; entry < s->entries.to; entry++)
        for (long column = s->columns.from; column < s->columns.to; column += width)
            for (long row = s->rows.from; row < s->rows.to; row += height) {
                piece.entries = (range){entry, entry + 1};
                piece.rows = (range){row, MIN(row + height, s->rows.to)};
                piece.columns = (range){column, MIN(column + width, s->columns.to)};
                multiply_share(j, &piece);
                finish_sums(j, entry, piece.rows, piece.columns, stage, piece.pitch);
            }
}

/* Takes the next piece, if one is left. Pieces shrink, so that a slow core holds the others up by little. Where they end
 * does not depend on who takes them, so neither does the result. */
static int take_piece(job *j, share *s) {
    const long length = j->turns_of_rows ? j->rows : j->columns, unit = j->turns_of_rows ? j->kernel->mr : j->kernel->nr;
    long from = j->taken, to;
    do {
        if (from >= length) return 0;
        to = from + round_up(MAX((length - from) * 2 / (3 * j->ways_rows * j->ways_columns), j->least_piece), unit);
        if (length - to < j->least_piece / 2) to = length;
    } while (!atomic_compare_exchange_weak(&j->taken, &from, to));
    s->rows = j->turns_of_rows ? (range){from, to} : (range){0, j->rows};
    s->columns = j->turns_of_rows ? (range){0, j->columns} : (range){from, to};
    return 1;
}

static void multiply_task(void *argument, int index) {
    job *j = argument;
    const long mr = j->kernel->mr, nr = j->kernel->nr, slice = index % j->ways_depth;
    share s = {.depth = part_of(j->depth, LANES, j->ways_depth, slice)};
    index /= j->ways_depth;
    s.rows = part_of(j->rows, row_unit(j), j->ways_rows, index % j->ways_rows);
    index /= j->ways_rows;
    s.columns = part_of(j->columns, 1, j->ways_columns, index % j->ways_columns);
    s.entries = part_of(j->call->batch, 1, j->ways_batch, index / j->ways_columns);

    const int staged = j->swap && !j->partials; /* D cannot hold the sums if it lies the other way */
    const long kc = MIN(j->kc + LANES, j->depth);
    const long x_size = j->pack_x ? packed_size(MIN(j->mc, j->rows), kc, mr) : 0;
    const long y_size = j->pack_y ? packed_size(MIN(j->nc, j->columns), kc, nr) : 0;
    const long edge_size = j->edge ? packed_size(EDGE_ROWS, kc, 1) : 0;
    if (x_size || y_size || edge_size || staged) {
        if (!(s.packed_x = j->pool->scratch(0, (x_size + y_size + edge_size + staged * STAGE_ELEMENTS) * REAL_BYTES))) {
            j->failed = GEMMSMITH_NO_SCRATCH;
            return;
        }
        s.packed_y = s.packed_x + x_size, s.packed_edge = s.packed_y + y_size;
    }
    if (j->partials) {
        s.pitch = partial_pitch(j), s.stride = partial_size(j);
        s.sums = j->partials + (slice * j->call->batch + s.entries.from) * s.stride;
        s.sums += s.columns.from * s.pitch + s.rows.from;
    }
    if (j->least_piece && !take_piece(j, &s)) return;
    do {
        if (staged) multiply_staged(j, &s, s.packed_edge + edge_size);
        else multiply_share(j, &s);
    } while (j->least_piece && take_piece(j, &s));
}

INLINE void add_slices(const job *j, real *at, long stride, long row) {
    vector total = splat(0);
    for (long slice = 0; slice < j->ways_depth; slice++) total += load_some(at + slice * stride, MIN(j->rows - row, LANES));
    store(at, total);
}

/* Adds up the parts of K, always in the same order, for some of the columns. */
static void reduce_task(void *argument, int index) {
    const job *j = argument;
    const range columns = part_of(j->columns, 1, j->ways_columns, index);
    const long pitch = partial_pitch(j), size = partial_size(j), batch = j->call->batch;
    for (long entry = 0; entry < batch; entry++) {
        real *sums = j->partials + entry * size + columns.from * pitch;
        for (long column = 0; column < columns.to - columns.from; column++)
            for (long row = 0; row < j->rows; row += LANES) add_slices(j, sums + column * pitch + row, batch * size, row);
        finish_sums(j, entry, (range){0, j->rows}, columns, sums, pitch);
    }
}

static void orient(job *j, const gemmsmith_plan *plan, const gemmsmith_call *call) {
    const matrix a = call->trans_a ? (matrix){call->a, call->lda, 1} : (matrix){call->a, 1, call->lda};
    const matrix b = call->trans_b ? (matrix){call->b, 1, call->ldb} : (matrix){call->b, call->ldb, 1};
    const int swap = plan->swap != 0, dot = plan->kernel->kind == DOT;
    *j = (job){call, plan->kernel, plan->edge, plan->pool, .swap = swap, .look_ahead = plan->look_ahead != 0};
    j->x = swap ? b : a, j->x_stride = swap ? call->stride_b : call->stride_a;
    j->y = swap ? a : b, j->y_stride = swap ? call->stride_a : call->stride_b;
    j->rows = swap ? call->n : call->m, j->mc = swap ? plan->block_n : plan->block_m;
    j->columns = swap ? call->m : call->n, j->nc = swap ? plan->block_m : plan->block_n;
    j->depth = call->alpha ? call->k : 0, j->kc = plan->block_k; /* as in BLAS, alpha = 0 reads neither A nor B */
    j->pack_x = (swap ? plan->pack_b : plan->pack_a) || (dot ? j->x.step : j->x.pitch) != 1;
    j->pack_y = (swap ? plan->pack_a : plan->pack_b) || (dot && j->y.step != 1);
}

/* Cores differ in speed, by design or through their neighbours. So a long side of one large product is not divided
 * beforehand. Pieces of rows come first where Y is read in place, since nothing is then packed twice. */
static void offer_turns(job *j) {
    const long enough = 4 * j->ways_rows * j->ways_columns, rows = j->pack_y ? REPACKED_PIECE : MAX(j->kernel->mr, 4 * LANES);
    const int by_rows = j->rows >= enough * rows, by_columns = j->columns >= enough * REPACKED_PIECE;
    j->turns_of_rows = by_rows && (!by_columns || !j->pack_y || j->rows > j->columns);
    j->least_piece = j->turns_of_rows ? rows : by_columns * REPACKED_PIECE;
}

/* Chooses the grid of threads whose busiest one has the least to multiply and to read. */
static void divide(job *j, const gemmsmith_plan *plan) {
    const long batch = j->call->batch, unit = row_unit(j), row_units = ceil_div(j->rows, unit);
    const double area = (double)j->rows * j->columns, edge = j->rows + j->columns;
    const double cycles = batch * ((area / (2 * LANES) + edge * REAL_BYTES / 32) * j->depth + area / LANES);
    long threads = cycles < 2 * THREAD_CYCLES ? 1 : MIN(j->pool->threads(plan->threads), cycles / THREAD_CYCLES);
    j->ways_batch = j->ways_rows = j->ways_columns = j->ways_depth = 1;
    if (threads < 2) return;

    const long room = MIN(MOST_PARTIALS / partial_size(j) / batch, j->depth / (4 * LANES));
    j->ways_depth = MAX(1, MIN(MIN(plan->split_k, threads), room));
    while (threads % j->ways_depth) j->ways_depth--;
    threads /= j->ways_depth;

    const long along = !plan->thread_split ? 0 : j->swap ? 3 - plan->thread_split : plan->thread_split;
    double least = 1e300;
    for (long entries = MIN(threads, batch); entries; entries--)
        for (long down = MIN(threads / entries, along == 2 ? 1 : row_units); down; down--) {
            const long across = along == 1 ? 1 : MIN(threads / entries / down, j->columns);
            const double rows = ceil_div(row_units, down) * unit, columns = ceil_div(j->columns, across);
            const double cost = ceil_div(batch, entries) * (rows * columns + 16 * rows + (j->pack_y ? 16 : 8) * columns);
            if (cost < least) least = cost, j->ways_batch = entries, j->ways_rows = down, j->ways_columns = across;
        }
    const int one_product = batch == 1 && j->ways_depth == 1 && j->kernel->kind == OUTER && j->pack_x;
    if (one_product && !along && cycles > threads * TURN_CYCLES) offer_turns(j);
}

int gemmsmith_run(const gemmsmith_plan *plan, const gemmsmith_call *call) {
    if (call->m < 1 || call->n < 1 || call->batch < 1) return 0;
    job j;
    orient(&j, plan, call);
    divide(&j, plan);
    const long tasks = j.ways_batch * j.ways_rows * j.ways_columns * j.ways_depth;
    const long partials = j.ways_depth > 1 ? j.ways_depth * call->batch * partial_size(&j) : 0;
    if (partials && !(j.partials = j.pool->scratch(1, partials * REAL_BYTES))) return GEMMSMITH_NO_SCRATCH;
    j.pool->run(multiply_task, &j, tasks);
    if (partials && !j.failed) {
        j.ways_columns = MAX(1, MIN(MIN(tasks, j.columns), partials / 8192));
        j.pool->run(reduce_task, &j, j.ways_columns);
    }
    return j.failed;
}

#include "entries.h"
