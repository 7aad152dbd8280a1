/* Whether this processor has the extensions that the kernels of this type use. Needs MATRIX, which adds AMX. */
#if EXTENDED && !defined(STAND_IN)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

static int ask_processor(void) {
    enum { VNNI = 11, AVX512_BF16 = 5, AMX_BF16 = 22, AMX_INT8 = 25, REQUEST_STATE = 0x1023, TILE_DATA = 18 };
    unsigned a, b, c, d, more = 0, unused;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
    if (a) __get_cpuid_count(7, 1, &more, &b, &unused, &unused);
    if (!((IN == I8 ? c >> VNNI : more >> AVX512_BF16) & 1)) return 0;
    /* Linux faults a process that uses the matrix registers without having asked. */
    return !MATRIX || (d >> (IN == I8 ? AMX_INT8 : AMX_BF16) & 1 && !syscall(SYS_arch_prctl, REQUEST_STATE, TILE_DATA));
}

static int permitted(void) {
    static atomic_int answer; /* 0 until it was asked for */
    if (!answer) answer = ask_processor() ? 1 : -1;
    return answer > 0;
}
#else
#define permitted() 1
#endif
