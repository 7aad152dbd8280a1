/* How a call is cut into items, each some panels by a block of columns, and those into tiles. */

#define TEAM_CYCLES 48000.0     /* below it a team gains a few microseconds, and on a busy machine loses a time slice */
#define THREAD_CYCLES 4000.0    /* the least work that pays for one more thread */
#define ITEMS_A_THREAD 3        /* the fewest that balance well */
#define FEW_COLUMNS 24          /* up to which reading A is the work, so threads divide it finely and not the columns */
#define MOST_FACTORS (1L << 21) /* of B that a thread keeps */
#define MOST_ITEM_PANELS 32
#define NEIGHBOURS 3 /* whose items a thread looks at once its own are done */

typedef struct {
    _Alignas(2 * LINE) atomic_long next;
} counter;

typedef struct {
    const gemmsmith_plan *plan;
    const gemmsmith_call *call;
    const micro_kernel *kernel;
    matrix a, b;
    const char *scales;               /* of a quantised A */
    long length, depth;               /* K in elements and in words */
    long panels, group, item_panels;  /* in all, in a tile and in an item */
    long block_columns, block_depth;
    long held_depth;                  /* the words of B that are prepared at a time: all, or one block's */
    long row_items, column_items, items, threads;
    int dots;                         /* see dots.h */
    int by_blocks;                    /* A is packed an item's block at a time, and not a tile's panels */
    counter *counters;
    _Atomic int failed;
} job;

typedef struct {
    long block, entry; /* the block of columns counts through the batch */
    range panels, columns;
    int final;                 /* another thread takes the next */
    long tiles, least, longer; /* the first `longer` tiles have one more than the `least` columns, or matrix registers */
} item;

static matrix matrix_of(const void *at, long leading, int along_k) {
    return along_k ? (matrix){at, leading, 1} : (matrix){at, 1, leading};
}

/* Not yet divided. */
INLINE job job_of(const gemmsmith_plan *plan, const gemmsmith_call *call) {
    job j = {plan, call, plan->kernel, matrix_of(call->a, call->lda, call->trans_a), matrix_of(call->b, call->ldb, !call->trans_b)};
    j.length = call->alpha ? call->k : 0; /* as in BLAS, alpha = 0 reads neither A nor B */
    j.depth = panel_depth(j.length), j.panels = panel_count(call->m);
    j.dots = !plan->packed && call->n <= DOT_COLUMNS && j.a.step == 1 && j.b.step == 1;
    j.by_blocks = !plan->packed && (plan->pack_a || j.a.step != 1);
    return j;
}

INLINE item item_at(const job *j, long index, int final) {
    const long block = index / j->row_items, first = index % j->row_items * j->item_panels;
    const range columns = part_of(j->call->n, j->kernel->side, j->column_items, block % j->column_items);
    const long count = columns.to - columns.from;
    const long units = ceil_div(count, j->kernel->side), tiles = ceil_div(count, j->kernel->columns);
    const range panels = {first, MIN(first + j->item_panels, j->panels)};
    return (item){block, block / j->column_items, panels, columns, final, tiles, units / tiles, units % tiles};
}

INLINE range tile_columns(const job *j, const item *it, long index) {
    const long first = it->columns.from + (index * it->least + MIN(index, it->longer)) * j->kernel->side;
    return (range){first, MIN(first + (it->least + (index < it->longer)) * j->kernel->side, it->columns.to)};
}

static double cycles_of(const job *j) {
    const long n = j->call->n;
    const double products = (double)n * PARTS / (j->kernel->side > 1 ? 4 : 1), reading = VECTOR_BYTES / 4;
    return (double)j->call->batch * j->panels * (j->depth * (products + reading) + 8 * n);
}

static long threads_for(const gemmsmith_plan *plan, double cycles) {
    return cycles < TEAM_CYCLES ? 1 : MIN(plan->pool->threads(plan->threads), cycles / THREAD_CYCLES);
}

/* As many panels as the registers hold beside the columns, unless that leaves fewer items than are wanted. */
static long group_for(const job *j, long fewest, long wanted) {
    const micro_kernel *const kernel = j->kernel;
    const long n = j->call->n, least = MAX(fewest, n <= FEW_COLUMNS ? 1 : kernel->panels);
    long group = kernel->panels;
    while (group < kernel->most_panels && 2 * group * n <= kernel->panels * kernel->columns) group *= 2;
    while (group > least && j->call->batch * j->panels < group * wanted) group /= 2;
    return group;
}

static void cut_columns(job *j, long wanted) {
    const long n = j->call->n, side = j->kernel->side;
    long blocks = ceil_div(n, MAX(j->plan->block_n, j->kernel->columns));
    if (j->plan->thread_split == 2 && j->call->batch < j->threads && n >= j->threads * 2 * FEW_COLUMNS)
        blocks = round_up(blocks, j->threads);
    j->column_items = MIN(MAX(blocks, wanted), ceil_div(n, j->kernel->columns));
    j->block_columns = MIN(n, ceil_div(ceil_div(n, side), j->column_items) * side);
}

/* Panels that stream past a single tile need no blocks, unless the next block is what is prefetched. */
static void cut_depth(job *j) {
    const long blocks = ceil_div(j->depth, MAX(j->plan->block_k / PER_WORD, CHUNK));
    const int fits = j->depth * PARTS * round_up(j->block_columns, j->kernel->side) <= MOST_FACTORS;
    const int streams = j->call->n <= j->kernel->columns && j->plan->packed && !j->plan->look_ahead;
    j->block_depth = blocks < 2 || (streams && fits) ? j->depth : round_up(ceil_div(j->depth, blocks), CHUNK);
    j->held_depth = fits ? j->depth : j->block_depth;
}

/* Items are as large as the plan allows while each thread still has a few. */
static void divide(job *j, long threads) {
    j->threads = threads;
    const long batch = j->call->batch, wanted = j->threads > 1 ? j->threads * ITEMS_A_THREAD : 1;
    const long fewest = GATED || j->dots ? 2 : 1; /* panels that belong together */
    j->group = group_for(j, fewest, wanted);
    const long unit = MAX(fewest, j->group);
    cut_columns(j, ceil_div(j->call->n <= FEW_COLUMNS ? j->threads : wanted, batch * ceil_div(j->panels, unit)));
    cut_depth(j);
    const long allowed = MIN(j->plan->block_m / WIDTH, MIN(j->panels, MOST_ITEM_PANELS));
    const long fair = j->threads > 1 ? batch * j->column_items * j->panels / (2 * wanted) : allowed;
    j->item_panels = MAX(unit, MIN(allowed, fair) / unit * unit);
    j->row_items = ceil_div(j->panels, j->item_panels), j->items = batch * j->column_items * j->row_items;
    j->threads = MIN(j->threads, j->items);
}
