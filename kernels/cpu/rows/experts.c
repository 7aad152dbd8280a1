/* A layer of experts: tokens are copied in the order of their experts, pass through two grouped products, and are summed
 * in the order of each token's choices. A slot is one choice of one token. */
#include "../abi.h"
#include "../plan.h"
#include "product.h"
#include "../vector.h"
#include "../panels/types.h"
#include "../ranges.h"

#define THREAD_ELEMENTS 65536 /* the fewest to copy or sum that pay for a thread */

typedef struct {
    product products[2]; /* the first one's B and the second one's D are the same rows, one for each slot */
    int (*multiply[2])(const product *);
    int64_t tokens, top_k, ldb, ldd;
    int64_t id_bytes, share_type;
    const char *b, *ids, *shares;
    char *d;
    int32_t *places; /* each slot's row, or -1 where its id is outside the range */
} layer;

typedef struct {
    const layer *l;
    long threads;
} team;

INLINE int64_t expert_of(const layer *l, long slot) {
    const int64_t id = l->id_bytes == 8 ? ((const int64_t *)l->ids)[slot] : ((const int32_t *)l->ids)[slot];
    return id >= 0 && id < l->products->groups ? id : -1;
}

/* A counting sort. An expert's counter starts at its first row, and so stops at its end. */
static void sort_slots(const layer *l) {
    const long experts = l->products->groups, slots = l->tokens * l->top_k;
    int32_t *const next = (int32_t *)l->products->ends, *const places = l->places;
    memset(next, 0, experts * sizeof *next);
    for (long slot = 0; slot < slots; slot++)
        if ((places[slot] = expert_of(l, slot)) >= 0) next[places[slot]]++;
    for (long expert = 0, rows = 0; expert < experts; expert++) rows += next[expert], next[expert] = rows - next[expert];
    for (long slot = 0; slot < slots; slot++)
        if (places[slot] >= 0) places[slot] = next[places[slot]]++;
}

INLINE char *row_of(const layer *l, long slot) {
    const gemmsmith_call *const last = &l->products[1].call;
    return l->places[slot] < 0 ? NULL : (char *)last->d + l->places[slot] * last->ldd * SIZE(IN);
}

static void gather(void *argument, int thread) {
    const team *const t = argument;
    const layer *const l = t->l;
    const range share = part_of(l->tokens * l->top_k, 1, t->threads, thread);
    for (long slot = share.from; slot < share.to; slot++)
        if (row_of(l, slot)) memcpy(row_of(l, slot), l->b + slot / l->top_k * l->ldb * SIZE(IN), l->products->call.k * SIZE(IN));
}

INLINE real share_of(const layer *l, long slot) {
    if (l->share_type == F32) return load_as(F32, l->shares + 4 * slot, 1)[0];
    return (l->share_type == F16 ? load_as(F16, l->shares + 2 * slot, 1) : load_as(BF16, l->shares + 2 * slot, 1))[0];
}

static void combine(void *argument, int thread) {
    enum { STRIP = 64 }; /* vectors */
    const team *const t = argument;
    const layer *const l = t->l;
    const range share = part_of(l->tokens, 1, t->threads, thread);
    const long hidden = l->products->call.k;
    for (long token = share.from; token < share.to; token++)
        for (long from = 0; from < hidden; from += STRIP * LANES) {
            const long count = MIN(hidden - from, STRIP * LANES);
            vector sums[STRIP] = {0};
            for (long slot = token * l->top_k; slot < (token + 1) * l->top_k; slot++) {
                const char *const row = row_of(l, slot);
                const vector factor = splat(share_of(l, slot));
                for (long i = 0; row && i < count; i += LANES)
                    sums[i / LANES] = multiply_add(factor, load_as(IN, row + (from + i) * SIZE(IN), count - i), sums[i / LANES]);
            }
            for (long i = 0; i < count; i += LANES)
                store_as(IN, l->d + (token * l->ldd + from + i) * SIZE(IN), sums[i / LANES], MIN(count - i, LANES));
        }
}

int gemmsmith_launch(const layer *l) {
    const gemmsmith_plan *const plan = &l->products->plan;
    const long elements = l->tokens * l->top_k * l->products->call.k;
    team all = {l, MAX(1, MIN(plan->pool->threads(plan->threads), elements / THREAD_ELEMENTS))};
    sort_slots(l);
    plan->pool->run(gather, &all, all.threads);
    for (int i = 0; i < 2; i++) {
        const int failed = l->multiply[i](l->products + i);
        if (failed) return failed;
    }
    plan->pool->run(combine, &all, all.threads);
    return 0;
}

LAUNCH_ALL(layer)
