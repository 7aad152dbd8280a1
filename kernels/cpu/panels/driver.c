/* The driver of packed panels. Threads take a call's items in order, and one that has run out helps its neighbours.
 * No sum is split between threads, so results repeat bit for bit. A that was not packed beforehand is packed as it is needed. */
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
#include "items.h"
#include "loops.h"
#include "permission.h"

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

int gemmsmith_run(const gemmsmith_plan *plan, const gemmsmith_call *call) {
    if (!permitted()) return GEMMSMITH_NO_INSTRUCTIONS;
    if (call->m < 1 + GATED || call->n < 1 || call->batch < 1) return 0;
    job j = job_of(plan, call);
    divide(&j, threads_for(plan, cycles_of(&j)));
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
