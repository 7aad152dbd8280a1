/* AVX-512 bf16, VNNI and AMX in plain C, after Intel's descriptions, for a processor that lacks them. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define STAND_IN
#define NATIVE_BYTES 0

static float bf16_value(uint16_t half) {
    const union { uint32_t bits; float value; } both = {(uint32_t)half << 16};
    return both.value;
}

/* Each adds to one 32-bit sum the products of the elements in two 32-bit words. */
static __attribute__((noinline, unused)) void add_bf16(void *sum, const void *a, const void *b) {
    uint16_t x[2], y[2];
    float total;
    memcpy(x, a, 4), memcpy(y, b, 4), memcpy(&total, sum, 4);
    total += bf16_value(x[1]) * bf16_value(y[1]), total += bf16_value(x[0]) * bf16_value(y[0]);
    memcpy(sum, &total, 4);
}

#define ADD_BYTES(name, first_type)                                                                \
    static __attribute__((noinline, unused)) void name(void *sum, const void *a, const void *b) {  \
        uint32_t total;                                                                            \
        memcpy(&total, sum, 4);                                                                    \
        for (int i = 0; i < 4; i++) total += ((const first_type *)a)[i] * ((const int8_t *)b)[i];  \
        memcpy(sum, &total, 4);                                                                    \
    }
ADD_BYTES(vpdpbusd, uint8_t)
ADD_BYTES(tdpbssd, int8_t)
#define vdpbf16ps add_bf16
#define tdpbf16ps add_bf16

#define DOT_WORDS(instruction, sum, a, b) \
    for (int at = 0; at < 64; at += 4) instruction((char *)&sum + at, (char *)&a + at, (char *)&b + at)

static _Thread_local struct {
    uint8_t palette, first_row, reserved[14];
    uint16_t bytes[16];
    uint8_t rows[16];
} config;
static _Thread_local uint32_t registers[8][16][16];

static __attribute__((unused)) void move_tile(int which, void *memory, long pitch, int in) {
    if (config.palette != 1 || config.rows[which] > 16 || config.bytes[which] != 64) abort();
    for (int row = 0; row < config.rows[which]; row++) {
        char *line = (char *)memory + row * pitch;
        in ? memcpy(registers[which][row], line, 64) : memcpy(line, registers[which][row], 64);
    }
}

static __attribute__((unused)) void dot_tiles(void (*add)(void *, const void *, const void *), int sums, int left, int right) {
    if (config.palette != 1 || config.rows[sums] != config.rows[left] || config.bytes[left] != 4 * config.rows[right]) abort();
    for (int row = 0; row < config.rows[sums]; row++)
        for (int k = 0; k < config.rows[right]; k++)
            for (int i = 0; i < 16; i++) add(&registers[sums][row][i], &registers[left][row][k], &registers[right][k][i]);
}

#define CONFIGURE(shapes) memcpy(&config, &shapes, 64)
#define RELEASE() (config.palette = 0)
#define ZERO(to) memset(registers[to], 0, 1024)
#define MOVE_IN(instruction, to, from, pitch) move_tile(to, (void *)(from), pitch, 1)
#define MOVE_OUT(from, to, pitch) move_tile(from, to, pitch, 0)
#define DOT_TILES(instruction, sums, left, right) dot_tiles(instruction, sums, left, right)
