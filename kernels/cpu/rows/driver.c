/* The driver of weights that are read as they lie: quantised ones, and those of groups. Each group is a job of the
 * driver of panels. Their items form one list, of which each thread starts with an equal share of the work.
 * No sum is split between threads, so results repeat bit for bit. */
#include <stdatomic.h>

#include "../abi.h"
#include "../plan.h"
#include "product.h"
#include "../panels/contract.h"
#include "../ranges.h"
#define COARSE (OUT == BF16 || OUT == F16)
#include "../activations.h"
#include "../panels/layout.h"
#include "../panels/finish.h"
#include "../panels/dots.h"
#include "../panels/items.h"
#if WEIGHTS
#include "codes.h"
#include "decode.h"
#include "dots.h"
#endif
#if WEIGHTS == FP8_BLOCK
#include "tokens.h"
#endif
#include "../panels/loops.h"
#include "../panels/permission.h"

/* A group that has columns. */
typedef struct {
    gemmsmith_call call;
    job job;
    long first_item;
} group;

typedef struct {
    group *groups;
    long threads;
    const long *starts; /* each thread's first item, and then the count of all */
    counter *counters;
    _Atomic int failed;
} team;

#if WEIGHTS
static int set_up_dots(bench *own, const job *j) {
    const long pitch = column_vectors(j->length);
    vector *const spread = j->plan->pool->scratch(0, (j->call->n * pitch + 1) * VECTOR_BYTES);
    for (long i = 0; spread && i < j->call->n; i++) spread_column(spread + i * pitch, element(j->b, i, 0), j->length);
    return (own->factors = (real *)spread) != NULL;
}

static void dot_item_of(const job *j, const bench *own, const item *it) {
    const coded a = coded_at(j->a.at, j->scales, j->call->k);
    const vector *const b = (const vector *)own->factors + it->columns.from * column_vectors(j->length);
    vector sums[2][2 * MOST_DOT_COLUMNS];
    target targets[2];
    for (long p = it->panels.from; p < it->panels.to; p += 2) {
        for (long i = 0; i < 2; i++) dot_codes(sums[i], a, panel_rows(j->call->m, p + i), b, it->columns.to - it->columns.from, j->length);
        const long count = aim_at_d(targets, j, it, (range){p, p + 2});
        for (long i = 0; i < count; i++) finish(j->call, targets + i, it->columns, sums[i], 2 * MOST_DOT_COLUMNS);
    }
}
#else
#define set_up_dots(own, j) 1
#define dot_item_of(j, own, it) dot_item(j, it)
#endif

static void work(void *argument, int thread) {
    team *const t = argument;
    const micro_kernel *const kernel = t->groups->job.kernel;
    const job *current = NULL;
    bench own;
    int begun = 0;
    for (long turn = 0; turn < MIN(t->threads, 1 + NEIGHBOURS) && !t->failed; turn++) {
        const long owner = (thread + turn) % t->threads, end = t->starts[owner + 1];
        const group *g = t->groups;
        for (long index; (index = t->starts[owner] + t->counters[owner].next++) < end;) {
            while (index >= g->first_item + g->job.items) g++;
            const job *const j = &g->job;
            if (j != current && !(j->dots ? set_up_dots(&own, j) : set_up(&own, j))) {
                t->failed = GEMMSMITH_NO_SCRATCH;
                break;
            }
            if (j != current && !j->dots && kernel->begin) kernel->begin(j->block_columns), begun = 1;
            current = j;
            const item it = item_at(j, index - g->first_item, index + 1 == end);
            if (j->dots) dot_item_of(j, &own, &it);
            else multiply_item(j, &own, &it);
        }
    }
    if (begun) kernel->end();
}

static const char *shifted(const void *at, long bytes) { return at ? (const char *)at + bytes : NULL; }

static void set_up_group(group *g, const product *p, long index, range columns) {
    gemmsmith_call *const call = &g->call;
    *call = p->call, call->n = columns.to - columns.from;
    if (p->rounded_b) call->b = p->rounded_b, call->ldb = call->k;
    call->b = shifted(call->b, columns.from * (call->trans_b ? 1 : call->ldb) * SIZE(IN));
    call->c = shifted(call->c, columns.from * call->ldc * SIZE(OUT));
    call->d = (char *)call->d + columns.from * call->ldd * SIZE(OUT);
    call->bias = shifted(call->bias, call->along_n * columns.from * SIZE(BIAS_TYPE));
#if WEIGHTS
    const coded a = coded_at(call->a, p->scales, call->k);
    call->a = a.codes + index * call->m * a.pitch;
    g->job = job_of(&p->plan, call);
    g->job.scales = a.scales + index * ceil_div(call->m, BLOCK_ROWS) * a.scale_pitch;
    g->job.dots = call->n <= MIN(p->dot_columns, MOST_DOT_COLUMNS) && !call->trans_b, g->job.by_blocks = 0;
#else
    call->a = shifted(call->a, index * call->stride_a * SIZE(IN));
    g->job = job_of(&p->plan, call);
#endif
}

/* Thread i starts at the item where i equal parts of the cycles have gone by. */
static void share_out(long *starts, long threads, group *groups, long count, double cycles) {
    long items = 0, thread = 0;
    double before = 0;
    for (group *g = groups; g < groups + count; g++) {
        divide(&g->job, threads);
        const double own = cycles_of(&g->job);
        for (; thread < threads && thread * cycles / threads < before + own; thread++)
            starts[thread] = items + (long)((thread * cycles / threads - before) / own * g->job.items);
        g->first_item = items, items += g->job.items, before += own;
    }
    while (thread <= threads) starts[thread++] = items;
}

int gemmsmith_launch(const product *p) {
    if (!permitted()) return GEMMSMITH_NO_INSTRUCTIONS;
    if (p->call.m < 1 + GATED || p->call.n < 1) return 0;
    group *const groups = p->plan.pool->scratch(1, p->groups * sizeof *groups);
    if (!groups) return GEMMSMITH_NO_SCRATCH;
#if WEIGHTS == FP8_BLOCK
    if (p->rounded_b) round_b(p);
#endif
    long count = 0;
    double cycles = 0;
    for (long index = 0, from = 0; index < p->groups; index++) {
        const long to = p->ends ? MIN(p->ends[index], p->call.n) : p->call.n;
        if (to <= from) continue; /* whatever the ends hold, no column is taken twice or lies outside */
        set_up_group(groups + count, p, index, (range){from, to});
        cycles += cycles_of(&groups[count++].job), from = to;
    }
    if (!count) return 0;
    const long threads = threads_for(&p->plan, cycles);
    long starts[threads + 1];
    counter counters[threads];
    for (long i = 0; i < threads; i++) atomic_init(&counters[i].next, 0);
    share_out(starts, threads, groups, count, cycles);
    team all = {groups, threads, starts, counters};
    p->plan.pool->run(work, &all, threads);
    return all.failed;
}

LAUNCH_ALL(product)
