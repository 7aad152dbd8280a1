/* The contract between the driver and a micro-kernel: out = alpha X Y + beta in, for one register tile.
 *
 * X is rows x depth and Y is depth x columns. They are op(A) and op(B), or the transposes of op(B) and op(A).
 * A DOT kernel needs both contiguous along K; the others need X contiguous along its rows.
 */

#define FETCH_STEPS 8  /* K steps between two bursts of prefetches */

/* Memory to prefetch, a few lines at a time: `runs` runs of `length` bytes, `pitch` bytes apart. */
typedef struct {
    uintptr_t at, end; /* within the current run */
    long burst;        /* lines at a time; 0 once all is fetched */
    long runs, length, pitch;
} stream;

/* Element (i, k) of X, or (k, i) of Y, lies at at[i * pitch + k * step]. */
typedef struct {
    const real *at;
    long pitch, step;
} matrix;

typedef struct {
    matrix x, y;
    long rows, depth;
    const real *in; /* NULL stands for zeros */
    real *out;
    long in_pitch, out_pitch;
    real alpha, beta;
    stream ahead[2];
} tile;

typedef struct micro_kernel {
    int mr, nr; /* the full tile */
    enum { OUTER, DOT, AXPY } kind; /* an AXPY kernel takes any number of rows */
    /* One function for each smaller tile too, at [(registers down - 1) * nr + columns - 1]. */
    void (*const *tiles)(tile *);
} micro_kernel;

INLINE void fetch(stream *s) {
    uintptr_t at = s->at;
    for (long left = s->burst; left; left--) {
        __builtin_prefetch((const void *)at, 0, 2);
        if ((at += LINE) < s->end) continue;
        if (!--s->runs) {
            s->burst = 0;
            break;
        }
        s->end += s->pitch;
        at = (s->end - s->length) & -LINE;
    }
    s->at = at;
}

/* A kernel's source defines multiply(tile, registers down, columns), then names itself with this. */
#define DEFINE_TILE(down, across) \
    static void tile_##down##x##across(tile *t) { multiply(t, down, across); }
#define NAME_TILE(down, across) tile_##down##x##across,
#define MICRO_KERNEL(kind)                                            \
    EACH_TILE(DEFINE_TILE)                                            \
    static void (*const tiles[])(tile *) = {EACH_TILE(NAME_TILE)};    \
    const micro_kernel gemmsmith_kernel = {MR, NR, kind, tiles};
