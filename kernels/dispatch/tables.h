/* The types of the generated tables, in the order in which runtime/dispatcher.py fills them. */
#include <dlfcn.h>
#include <errno.h>
#include <math.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_PARAMETERS 128

typedef struct {
    const char *file, *symbol;
    unsigned threads, shared;
    uint32_t crc32;
} object;

/* TileModel of runtime/selection.py. `slots` is 0 where a solution has none. */
typedef struct {
    double tile_m, tile_n, depth_u, split_k, slots, shared, launch, per_wave, per_step, per_input, per_output, in_turn;
} model;

typedef struct {
    const char *name;
    model time;
    int gemm, edge, driver, pool; /* the host's objects; -1 is none */
    int64_t settings[9];          /* the host's plan, after its thread count */
} solution;

enum { AT_A, AT_B, AT_C, AT_D, AT_BIAS, AT_SCALE_A, AT_SCALE_B, AT_WORKSPACE, AT_COUNTERS, AT_ALPHA, AT_BETA };

/* A place in a launch's arguments that takes an operand's address plus `addend`, or alpha or beta. */
typedef struct {
    int offset, operand;
    uint64_t addend;
    struct {
        int type, swizzle; /* as cuTensorMapEncodeTiled numbers them */
        uint64_t shape[3], strides[2];
        uint32_t box[3]; /* zeros, unless the place takes a tensor map of that address */
    } map;
} hole;

typedef struct {
    int object;
    unsigned grid, cluster, dependent;
    size_t bytes, holes;
    const uint32_t *arguments;
    const hole *hole;
} launch;

/* A tuned size. On a GPU it has a row for each activation, with its launches. */
typedef struct {
    int64_t key[9]; /* M, N, batch, K, ldd, ldc, lda, ldb, activation; rows are sorted by it */
    int solution;
    size_t launches;
    const launch *launch;
} row;

/* Every N from the first to the last was tuned. */
typedef struct {
    int64_t m, batch, k, first, last, solution;
} interval;

enum { HOST, CUDA, HIP };
enum { F32, F64, I32 };

typedef struct {
    int backend, trans_a, trans_b, use_beta, bias, last_activation, scales, scalar;
    int vector_bytes, compute_units; /* as the runtime counts them */
    size_t workspace, objects, solutions, rows, intervals;
    const object *object;
    const solution *solution; /* the last serves any size */
    const row *row;
    const interval *interval; /* the host's alone */
} table;

/* A table that gemmsmith_matmul may pick. They are listed best first, and the last is empty. */
typedef struct {
    const char *arch;
    int table, rounds; /* whether it multiplies or sums in less than the operands' precision */
    gemmsmith_types types;
} choice;

struct gemmsmith_handle {
    const table *table;
    void *runtime, *workspace, *counters;
    void *start, *encode; /* the GPU's launch and tensor map functions */
    int64_t threads;
    int borrows; /* its scratch memory is another handle's */
    struct {
        void *module, *symbol, *image;
        size_t parameters;
        uint16_t offsets[MOST_PARAMETERS];
    } loaded[];
};

/* A row whose key starts with these numbers, or NULL. */
static const row *find_row(const table *t, const int64_t *key, int length) {
    for (size_t low = 0, high = t->rows; low < high;) {
        const size_t middle = (low + high) / 2;
        int at = 0;
        while (at < length && t->row[middle].key[at] == key[at]) at++;
        if (at == length) return t->row + middle;
        if (t->row[middle].key[at] < key[at]) low = middle + 1;
        else high = middle;
    }
    return NULL;
}
