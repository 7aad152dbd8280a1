/* A program written against the header of format version 1. It prints the last element of relu(x W^T + bias). */
#include <stdio.h>

#include "gemmsmith.h"

enum { TOKENS = 8, INPUTS = 64, OUTPUTS = 96 };
static float x[TOKENS][INPUTS], w[OUTPUTS][INPUTS], bias[OUTPUTS], y[TOKENS][OUTPUTS];

int main(int count, char **words) {
    for (int i = 0; i < INPUTS; i++) x[7][i] = 2, w[95][i] = i, w[0][i] = -1;
    bias[95] = 10;

    /* By position, as a program may: every field keeps its place. */
    gemmsmith_call call = {OUTPUTS, TOKENS, 1, INPUTS, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, GEMMSMITH_RELU, 1, 0, 1, 1, w, x, NULL, y, bias};
    const gemmsmith_gpu_options options = {NULL, NULL, NULL};
    gemmsmith_handle *handle;
    gemmsmith_status status = gemmsmith_open(words[count - 1], GEMMSMITH_FILE_host_Cijk_Alik_Bljk_SB_Bias_AS, &handle);
    if (status == GEMMSMITH_OK) status = gemmsmith_gemm(handle, &call, &options);
    if (status) return fprintf(stderr, "%s\n", gemmsmith_message(status)), 1;
    printf("%.0f %.0f %s\n", y[7][95], y[7][0], gemmsmith_solution(handle, &call));
    call.trans_a = 0;
    status = gemmsmith_gemm(handle, &call, NULL);
    gemmsmith_close(handle);
    return status != GEMMSMITH_BAD_CALL;
}
