typedef enum gemmsmith_status {
    GEMMSMITH_OK,
    GEMMSMITH_NO_MEMORY,
    GEMMSMITH_NOT_LOADED,   /* a code object is missing or damaged, or the GPU's runtime is absent or refused it */
    GEMMSMITH_WRONG_DEVICE, /* the CPU lacks the instructions, or the GPU has another count of compute units */
    GEMMSMITH_BAD_CALL,     /* the problem type has other transposes or no such epilogue, or a size is out of range */
    GEMMSMITH_NOT_TUNED,    /* nothing was launched, so use the vendor's library for this call */
    GEMMSMITH_LAUNCH_FAILED
} gemmsmith_status;

/* What only a GPU call has. The scales are device pointers, for a problem type that takes them. */
typedef struct gemmsmith_gpu_options {
    void *stream;
    const void *scale_a, *scale_b;
} gemmsmith_gpu_options;

/* The types of a call's operands; C has D's. Where they are 0, `b` and `d` are `a`, and `bias` is `d`. */
typedef struct gemmsmith_types {
    gemmsmith_type a, b, d, bias;
} gemmsmith_types;

typedef struct gemmsmith_library gemmsmith_library;

/* Loads and checks every kernel for one architecture, such as "host" or "sm_90". `arch` may be NULL if the library has
 * only one. `folder` is the library's, which holds code/, and is not read again. A GPU must be current. */
gemmsmith_status gemmsmith_load(const char *folder, const char *arch, gemmsmith_library **library);

/* Runs a call on the kernels that fit its types, transposes and epilogue, or gives GEMMSMITH_NOT_TUNED if none do.
 * A leading dimension of 0 means packed, and `options` may be NULL.
 *
 * The host takes any size, and threads may share its handle.
 * A GPU takes the tuned sizes: batch entries back to back, operands at multiples of 16 bytes, a bias along M if the
 * problem type allows it, and no activation, relu or gelu. Its handle owns scratch memory: load one for each stream.
 */
gemmsmith_status gemmsmith_matmul(gemmsmith_library *library, gemmsmith_types types, const gemmsmith_call *call,
                                  const gemmsmith_gpu_options *options);

/* The name of the solution that a call would run, or NULL if none would. */
const char *gemmsmith_matmul_solution(const gemmsmith_library *library, gemmsmith_types types, const gemmsmith_call *call,
                                      const gemmsmith_gpu_options *options);

/* Wait for a GPU's work first. */
void gemmsmith_unload(gemmsmith_library *library);

/* What went wrong in this thread's last failed call, with the file's name where a file is to blame. */
const char *gemmsmith_last_error(void);

/* What a status means. */
const char *gemmsmith_message(gemmsmith_status status);

/* The same four steps for the kernels of one logic file, which the program names. */

typedef struct gemmsmith_handle gemmsmith_handle;
gemmsmith_status gemmsmith_open(const char *folder, gemmsmith_problem problem, gemmsmith_handle **handle);
gemmsmith_status gemmsmith_gemm(gemmsmith_handle *handle, const gemmsmith_call *call, const gemmsmith_gpu_options *options);
const char *gemmsmith_solution(const gemmsmith_handle *handle, const gemmsmith_call *call);
void gemmsmith_close(gemmsmith_handle *handle);
