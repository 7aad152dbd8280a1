from gemmsmith.families.base import Source

TEMPLATE = """
const int gemmsmith_vector_bytes = 0;
typedef struct { long m, n, k; const float *table; const int *picks; const float *x; float *y; } launch;

int toy(const launch *l) {
    for (long j = 0; j < l->n; j++)
        for (long i = 0; i < l->m; i++) {
            const float *row = l->table + (IGNORE_PICKS ? 0 : l->picks[i]) * l->k;
            float sums[DEPTH] = {0};
            for (long k = 0; k < l->k; k++) sums[k % DEPTH] += row[k] * l->x[j * l->k + k];
            for (int part = 1; part < DEPTH; part++) sums[0] += sums[part];
            l->y[j * l->m + i] = sums[0];
        }
    return 0;
}

int gemmsmith_launch_all(const launch *launches, unsigned long count) {
    while (count--) toy(launches++);
    return 0;
}
"""


def generate(problem, solution, target):
    macros = f"#define DEPTH {solution.depth_u}\n#define IGNORE_PICKS {solution.option('IgnorePicks')}\n"
    return (Source("toy", "gemm", f"{solution.name}.c", macros + TEMPLATE),)
