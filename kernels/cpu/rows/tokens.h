/* B as an fp8_block layer multiplies it: rounded to e4m3, with a scale for each group of a column, and then held as IN. */

#define LARGEST_E4M3 448.0f

/* Adding a power of two that is 2^20 times as large leaves three bits of fraction. Subnormal numbers have one step. */
INLINE vector round_to_e4m3(vector x) {
    const vector size = magnitude(x), shifter = (vector)((words)within(size, 0x1p-6f, LARGEST_E4M3) & 0x7f800000) * 0x1p20f;
    return (vector)((words)(size + shifter - shifter) | ((words)x ^ (words)size));
}

static void round_group(char *to, const char *from) {
    vector values[GROUP / LANES], peaks = splat(0);
    real peak = 1e-30f;
    for (int i = 0; i < GROUP / LANES; i++) {
        values[i] = load_as(IN, from + i * LANES * SIZE(IN), LANES);
        peaks = choose(magnitude(values[i]) > peaks, magnitude(values[i]), peaks);
    }
    for (int i = 0; i < LANES; i++) peak = MAX(peak, peaks[i]);
    const real scale = peak / LARGEST_E4M3;
    for (int i = 0; i < GROUP / LANES; i++) store_as(IN, to + i * LANES * SIZE(IN), round_to_e4m3(values[i] / scale) * scale, LANES);
}

static void widen_group(char *to, const char *from, real scale) {
    for (int i = 0; i < GROUP; i += LANES) store_as(IN, to + i * SIZE(IN), from_e4m3(from_i8(from + i)) * scale, LANES);
}

typedef struct {
    const product *p;
    long threads;
} rounding;

static void round_share(void *argument, int thread) {
    const rounding *const own = argument;
    const product *const p = own->p;
    const range share = part_of(p->call.n, 1, own->threads, thread);
    for (long j = share.from; j < share.to; j++)
        for (long k = 0; k < p->call.k; k += GROUP) {
            char *const to = (char *)p->rounded_b + (j * p->call.k + k) * SIZE(IN);
            const char *const b = p->call.b;
            if (p->b_scales) widen_group(to, b + j * p->call.ldb + k, p->b_scales[j * p->token_step + k / GROUP * p->group_step]);
            else round_group(to, b + (j * p->call.ldb + k) * SIZE(IN));
        }
}

static void round_b(const product *p) {
    rounding all = {p, threads_for(&p->plan, (double)p->call.n * p->call.k)};
    p->plan.pool->run(round_share, &all, all.threads);
}
