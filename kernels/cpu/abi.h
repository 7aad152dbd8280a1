/* What a launcher passes to the driver. Every field is 8 bytes wide, so the layout has no padding. */
#include <stddef.h>
#include <stdint.h>

/* D = activation(alpha op(A) op(B) + beta C + bias), column-major; D is m x n.
 * A linear layer adds beta C after the activation. If it is gated, the activation of the first m / 2 rows is multiplied
 * by the other rows, and C and D have m / 2 rows. */
typedef struct gemmsmith_call {
    int64_t m, n, batch, k;
    int64_t ldd, ldc, lda, ldb;
    int64_t stride_a, stride_b, stride_c, stride_d; /* elements between batch entries; 0 shares one matrix */
    int64_t trans_a, trans_b;
    int64_t along_n;    /* the bias has n elements, not m */
    int64_t activation; /* a gemmsmith_activation */
    double alpha, beta;
    double p, q; /* the activation's arguments */
    const void *a, *b;
    const void *c; /* never read when beta is 0; may equal d */
    void *d;
    const void *bias; /* of D's type, or NULL */
} gemmsmith_call;

enum gemmsmith_activation {
    GEMMSMITH_NONE,
    GEMMSMITH_ABS,
    GEMMSMITH_CLIPPEDRELU, /* min(x, q) if x > p, else 0 */
    GEMMSMITH_GELU,        /* the tanh approximation */
    GEMMSMITH_GELUSCALING, /* p gelu(x) */
    GEMMSMITH_LEAKYRELU,   /* x if x > 0, else p x */
    GEMMSMITH_RELU,
    GEMMSMITH_SIGMOID,
    GEMMSMITH_TANH,  /* q tanh(p x) */
    GEMMSMITH_SWISH, /* x sigmoid(p x). It and the next two need a problem type with MoreActivations */
    GEMMSMITH_CLAMP, /* min(max(x, p), q) */
    GEMMSMITH_GELU_ERF
};
