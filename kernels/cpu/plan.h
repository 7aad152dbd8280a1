/* A solution's launch-time parameters, and the two objects that the driver works with. */

enum { GEMMSMITH_NO_SCRATCH = 1, GEMMSMITH_OVERLAP, GEMMSMITH_NO_INSTRUCTIONS }; /* what a launch returns, if not 0 */

typedef struct gemmsmith_pool {
    /* Calls task(argument, i) once for each i below count, each on a thread of its own if one is free. */
    void (*run)(void (*task)(void *, int), void *argument, int count);
    /* The calling thread's buffer 0 or 1, grown to this size, with any content. NULL if memory ran out. */
    void *(*scratch)(int which, size_t bytes);
    /* How many threads a call may use: at most `most`, and no more than the process's OpenMP runtime is set to. */
    long (*threads)(long most);
} gemmsmith_pool;

typedef struct gemmsmith_plan {
    const struct micro_kernel *kernel;
    union {
        const struct micro_kernel *edge; /* a dot-product kernel for rows that would leave a vector mostly empty, or NULL */
        const void *packed;              /* for the driver of panels: A as gemmsmith_pack laid it out, or NULL */
    };
    const gemmsmith_pool *pool;
    int64_t threads, split_k;
    int64_t block_m, block_n, block_k;
    int64_t pack_a, pack_b; /* copy the operand even where the micro-kernel could read it in place */
    int64_t swap;           /* compute the transpose of D */
    int64_t thread_split;   /* 0: pieces in turn, or the grid that moves the least data; 1: along M; 2: along N */
    int64_t look_ahead;     /* prefetch the next blocks during this one */
} gemmsmith_plan;
