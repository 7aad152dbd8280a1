/* One thread's loop nest: cache blocks of NC x KC of Y and MC x KC of X around the micro-kernel.
 * While a block is multiplied, the micro-kernel prefetches the next, so that memory and arithmetic overlap. */

#define EDGE_ROWS (LANES * 5 / 8) /* the most that dot products do faster than a partly filled vector */

/* A call as the loops see it, X and Y in place of A and B. */
typedef struct {
    const gemmsmith_call *call;
    const micro_kernel *kernel, *edge;
    const gemmsmith_pool *pool;
    matrix x, y;
    long x_stride, y_stride; /* between batch entries */
    long rows, columns, depth;
    long mc, nc, kc;
    int pack_x, pack_y, swap, look_ahead;
    long ways_batch, ways_rows, ways_columns, ways_depth; /* the grid of threads */
    real *partials;                                       /* the sums of each part of K, if it is split */
    long least_piece; /* above 0, that grid's threads take pieces in turn, in place of fixed shares */
    int turns_of_rows;
    _Atomic long taken; /* rows or columns */
    _Atomic int failed;
} job;

/* A box of the iteration space, and where its sums go: to D if `sums` is NULL. */
typedef struct {
    range entries, rows, columns, depth;
    real *sums; /* of its first element */
    long pitch, stride;
    real *packed_x, *packed_y, *packed_edge;
} share;

typedef struct {
    long entry, row, rows, column, columns, k, depth;
} block;

/* The length of equal blocks, multiples of `unit` and at most about `most`, that cover a range. */
static long even_block(range whole, long most, long unit) {
    const long length = whole.to - whole.from;
    return length <= most ? MAX(length, 1) : round_up(ceil_div(length, ceil_div(length, most)), unit);
}

/* The block after this one, rows first. `size` holds the full lengths. */
INLINE block advance(block b, const share *s, const block *size) {
    if ((b.row += size->rows) >= s->rows.to) {
        b.row = s->rows.from;
        if ((b.k += size->depth) >= s->depth.to) {
            b.k = s->depth.from;
            if ((b.column += size->columns) >= s->columns.to) b.column = s->columns.from, b.entry++;
        }
    }
    b.rows = MIN(size->rows, s->rows.to - b.row);
    b.columns = MIN(size->columns, s->columns.to - b.column);
    b.depth = MIN(size->depth, s->depth.to - b.k);
    return b;
}

INLINE matrix shifted(matrix m, long offset, long index, long k) {
    return (matrix){m.at + offset + index * m.pitch + k * m.step, m.pitch, m.step};
}

/* Prefetches count x depth elements, spread over this many bursts. */
INLINE stream stream_of(matrix m, long count, long depth, long bursts) {
    const int along_k = m.step == 1 && (m.pitch != 1 || count == 1);
    long runs = along_k ? count : depth, length = (along_k ? depth : count) * REAL_BYTES;
    const long pitch = (along_k ? m.pitch : m.step) * REAL_BYTES;
    if (!runs || !length) return (stream){0};
    if (pitch - length < LINE) length += (runs - 1) * pitch, runs = 1;
    const uintptr_t start = (uintptr_t)m.at;
    return (stream){start & -LINE, start + length, ceil_div(runs * (length / LINE + 1), bursts), runs, length, pitch};
}

/* Says where a block's sums are added and stored. The first block along K brings in beta C. */
INLINE void aim(tile *t, const job *j, const share *s, const block *b) {
    const gemmsmith_call *call = j->call;
    if (s->sums) {
        t->out = s->sums + (b->entry - s->entries.from) * s->stride + (b->column - s->columns.from) * s->pitch;
        t->out += b->row - s->rows.from, t->out_pitch = s->pitch, t->alpha = 1;
    } else {
        t->out = (real *)call->d + b->entry * call->stride_d + b->column * call->ldd + b->row;
        t->out_pitch = call->ldd, t->alpha = call->alpha;
    }
    t->in = NULL, t->in_pitch = call->ldc, t->beta = call->beta;
    if (b->k > s->depth.from) t->in = t->out, t->in_pitch = t->out_pitch, t->beta = 1;
    else if (!s->sums && t->beta)
        t->in = (const real *)call->c + b->entry * call->stride_c + b->column * call->ldc + b->row;
}

INLINE void prefetch_tile(const real *first, long pitch, long rows, long columns) {
    for (long j = 0; j < columns; j++, first += pitch) {
        for (long i = 0; i < rows; i += LINE / REAL_BYTES) __builtin_prefetch(first + i, 1, 2);
        __builtin_prefetch(first + rows - 1, 1, 2);
    }
}

/* Covers `rows` rows of the tile's columns with a kernel's tiles. The tile starts at the first, and is left there. */
INLINE void multiply_strip(tile *t, const micro_kernel *kernel, panels x, long rows, long columns) {
    enum { LONG_DEPTH = 96 };
    const long mr = kernel->kind == AXPY ? rows : kernel->mr, nr = kernel->nr;
    const int shift = kernel->kind == DOT ? 0 : kernel->kind == OUTER ? __builtin_ctz(LANES) : 63;
    const real *const in = t->in;
    real *const out = t->out;
    t->x = x.first;
    for (long row = 0; row < rows; row += mr) {
        t->rows = MIN(mr, rows - row);
        if (t->depth >= LONG_DEPTH && kernel->kind != AXPY) prefetch_tile(t->out, t->out_pitch, t->rows, columns);
        kernel->tiles[((t->rows - 1) >> shift) * nr + columns - 1](t);
        t->x.at += mr * x.stride, t->out += mr;
        if (in) t->in += mr;
    }
    t->in = in, t->out = out;
}

/* Moves the tile's origin within D and Y. */
INLINE void move(tile *t, long rows, long columns, long y_stride) {
    t->y.at += columns * y_stride, t->out += columns * t->out_pitch + rows;
    if (t->in) t->in += columns * t->in_pitch + rows;
}

/* The edge kernel's part of one panel of Y, while that is in the L1 cache. */
static void multiply_edge(const tile *panel, const micro_kernel *kernel, panels x, long first, long rows, long columns) {
    tile t = *panel;
    t.ahead[0].burst = t.ahead[1].burst = 0;
    move(&t, first, 0, 0);
    for (long column = 0; column < columns; column += kernel->nr, move(&t, 0, kernel->nr, t.y.pitch))
        multiply_strip(&t, kernel, x, rows, MIN(kernel->nr, columns - column));
}

/* How many of a block's last rows go to the edge kernel. */
INLINE long edge_rows(const job *j, const block *b, panels y) {
    const long ragged = b->rows & (LANES - 1);
    return j->edge && y.first.step == 1 && b->rows > LANES && ragged <= EDGE_ROWS && b->depth >= 8 * LANES ? ragged : 0;
}

/* Multiplies one block. `next` is NULL for the last. */
INLINE void multiply_block(const job *j, const share *s, const block *b, const block *next, panels y) {
    enum { SMALL_BYTES = 1 << 16 };
    const micro_kernel *kernel = j->kernel;
    const long edge = edge_rows(j, b, y), rows = b->rows - edge, nr = kernel->nr;
    const long mr = kernel->kind == AXPY ? round_up(rows, LANES) : kernel->mr;
    const matrix source = shifted(j->x, b->entry * j->x_stride, b->row, b->k);
    const panels x = !j->pack_x            ? (panels){source, source.pitch}
                     : kernel->kind == DOT ? pack_rows(s->packed_x, source, rows, b->depth)
                                           : pack_panels(s->packed_x, source, rows, b->depth, mr);
    const panels edge_x = edge ? pack_rows(s->packed_edge, shifted(source, 0, rows, 0), edge, b->depth) : x;
    const int last = !s->sums && b->k + b->depth >= s->depth.to && (j->call->bias || j->call->activation);

    tile t;
    t.y = y.first, t.depth = b->depth, t.ahead[0].burst = t.ahead[1].burst = 0;
    aim(&t, j, s, b);

    /* A large Y comes from far away on every pass, and is fetched a panel ahead; a small one, a block ahead. */
    const int by_panel = j->look_ahead && b->columns * b->depth * REAL_BYTES > SMALL_BYTES && (j->pack_y || j->y.step == 1);
    const long steps = kernel->kind == DOT ? b->depth / LANES : b->depth;
    const long bursts = j->look_ahead ? ceil_div(rows, mr) * MAX(1, ceil_div(steps, FETCH_STEPS)) : 1;
    matrix next_y = y.first;
    if (j->look_ahead && next) {
        const long all = bursts * ceil_div(b->columns, nr);
        t.ahead[0] = stream_of(shifted(j->x, next->entry * j->x_stride, next->row, next->k), next->rows, next->depth, all);
        if (next->row == s->rows.from) next_y = shifted(j->y, next->entry * j->y_stride, next->column, next->k);
        if (next->row == s->rows.from && !by_panel) t.ahead[1] = stream_of(next_y, next->columns, next->depth, all);
    }

    for (long column = 0; column < b->columns; column += nr, move(&t, 0, nr, y.stride)) {
        const long columns = MIN(nr, b->columns - column), beyond = b->columns - column - columns;
        if (by_panel && beyond) t.ahead[1] = stream_of(shifted(t.y, nr * y.stride, 0, 0), MIN(nr, beyond), b->depth, bursts);
        else if (by_panel && next) t.ahead[1] = stream_of(next_y, MIN(nr, next->columns), next->depth, bursts);
        multiply_strip(&t, kernel, x, rows, columns);
        if (edge) multiply_edge(&t, j->edge, edge_x, rows, edge, columns);
        if (last) finish(j->call, (patch){b->entry, b->row, b->rows, b->column + column, columns}, t.out, t.out_pitch, 1, 0);
    }
}

static void multiply_share(const job *j, const share *s) {
    const long nr = j->kernel->nr;
    const block size = {.rows = even_block(s->rows, j->mc, j->kernel->mr),
                        .columns = even_block(s->columns, j->nc, nr),
                        .depth = even_block(s->depth, j->kc, LANES)};
    const block before = {s->entries.from - 1, s->rows.to, 0, s->columns.to, 0, s->depth.to, 0};
    panels y = {0};
    for (block b = advance(before, s, &size), next; b.entry < s->entries.to; b = next) {
        next = advance(b, s, &size);
        if (b.row == s->rows.from) {
            const matrix source = shifted(j->y, b.entry * j->y_stride, b.column, b.k);
            if (!j->pack_y) y = (panels){source, source.pitch};
            else if (j->kernel->kind == DOT || source.step == 1) y = pack_rows(s->packed_y, source, b.columns, b.depth);
            else y = pack_panels(s->packed_y, source, b.columns, b.depth, nr);
        }
        multiply_block(j, s, &b, next.entry < s->entries.to ? &next : NULL, y);
    }
}
