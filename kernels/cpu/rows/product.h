/* The arguments of a product whose A is quantised, or comes in groups. Every field is 8 bytes wide. */

/* The values of WEIGHTS, which is 0 for a plain A. */
#define FP8_BLOCK 1
#define INT8 2
#define INT4 3
#define MXFP4 4

typedef struct {
    gemmsmith_plan plan;
    gemmsmith_call call;    /* with no batch; stride_a lies between two groups' plain weights */
    int64_t groups;
    const int32_t *ends;    /* the column after each group's last, or NULL for one group of all */
    const char *scales;     /* of a quantised A */
    int64_t dot_columns;    /* a group of up to so many is multiplied by a quantised A in registers */
    void *rounded_b;        /* for fp8_block: room for B after it was rounded to e4m3, or NULL if it is not */
    const float *b_scales;  /* of a B that comes as e4m3, or NULL */
    int64_t token_step, group_step; /* between those */
} product;

#define LAUNCH_ALL(type)                                                    \
    int gemmsmith_launch_all(const type *launches, size_t count) {          \
        int failed = 0;                                                     \
        for (size_t i = 0; i < count; i++) failed |= gemmsmith_launch(launches + i); \
        return failed;                                                      \
    }
