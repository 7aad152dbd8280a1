/* y = x W^T for 8 rows of x, all row-major, through a library that was tuned on the host for an f32 T, N shape:
 *   cc -O2 -I out/library config/examples/linear.c out/library/gemmsmith.c -ldl -lm && ./a.out out/library
 */
#include <stdio.h>

#include "gemmsmith.h"

enum { TOKENS = 8, INPUTS = 768, OUTPUTS = 2304 };
static float x[TOKENS][INPUTS], w[OUTPUTS][INPUTS], y[TOKENS][OUTPUTS];

int main(int count, char **words) {
    for (int i = 0; i < INPUTS; i++) x[7][i] = 2, w[5][i] = i;

    gemmsmith_types types = {GEMMSMITH_F32};
    gemmsmith_call call = {0};
    call.m = OUTPUTS, call.n = TOKENS, call.k = INPUTS, call.batch = 1;
    call.trans_a = 1, call.alpha = 1;
    call.a = w, call.b = x, call.d = y;

    gemmsmith_library *library;
    if (gemmsmith_load(count > 1 ? words[1] : ".", NULL, &library) || gemmsmith_matmul(library, types, &call, NULL))
        return fprintf(stderr, "%s\n", gemmsmith_last_error()), 1;
    printf("y[7][5] is %.0f, by %s\n", y[7][5], gemmsmith_matmul_solution(library, types, &call, NULL));
    gemmsmith_unload(library);
}
