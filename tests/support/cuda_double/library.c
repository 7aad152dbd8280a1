/* A stand-in for libcuda.so.1, compiled against CUDA's own header. It runs no kernel: it keeps the last launches. */
#include <cuda.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define KEPT 4
#define CONTEXT ((CUcontext)0x7f0000001000)
#define REQUIRE(condition) if (!(condition)) return CUDA_ERROR_INVALID_VALUE
#define IN_CONTEXT if (contexts[depth] != CONTEXT) return CUDA_ERROR_INVALID_CONTEXT

struct { uint64_t stream, grid, threads, cluster, dependent; char arguments[1024]; } launches[KEPT];
uint64_t launched, allocated, capture, argument_bytes; /* the last two are set by the test */
static _Thread_local CUcontext contexts[8];
static _Thread_local int depth;
static _Thread_local CUstreamCaptureMode capture_mode;
static struct CUuserObject_st { CUhostFn destroy; void *pointer; } *of_graph[1024];

void end_graph(int number) {
    if (of_graph[number]) of_graph[number]->destroy(of_graph[number]->pointer);
    free(of_graph[number]), of_graph[number] = NULL;
}

CUresult cuInit(unsigned flags) { return 0; }
CUresult cuGetErrorString(CUresult error, const char **text) { return *text = "the double refuses", 0; }
CUresult cuDriverGetVersion(int *version) { return *version = 12080, 0; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, 0; }
CUresult cuDeviceGetName(char *name, int length, CUdevice device) { return strcpy(name, "CUDA test double"), 0; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) { return *bytes = 1 << 30, 0; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    switch (which) {
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *value = 132, 0;
        case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return *value = 50 << 20, 0;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = 9, 0;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = 0, 0;
        default: return CUDA_ERROR_INVALID_VALUE;
    }
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { return *context = CONTEXT, 0; }
CUresult cuCtxGetCurrent(CUcontext *context) { return *context = contexts[depth], 0; }
CUresult cuCtxPushCurrent(CUcontext context) { return contexts[++depth] = context, 0; }
CUresult cuCtxPopCurrent(CUcontext *context) { return *context = contexts[depth--], 0; }

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    IN_CONTEXT;
    if (capture && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    *address = 0x7e0000000000 + allocated;
    return allocated += bytes, 0;
}
CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char byte, size_t bytes, CUstream stream) { return 0; }
CUresult cuStreamCreate(CUstream *stream, unsigned flags) { return *stream = (CUstream)0x7f0000002000, 0; }
CUresult cuStreamSynchronize(CUstream stream) { return 0; }
CUresult cuStreamDestroy(CUstream stream) { return 0; }

CUresult cuModuleLoadData(CUmodule *module, const void *image) { IN_CONTEXT; return memcmp(image, "\177ELF", 4) != 0; }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    return *function = (CUfunction)0x7f0000003000, 0;
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) { return 0; }
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *bytes) {
    REQUIRE(!index); /* a launch's arguments are taken as one */
    return *offset = 0, *bytes = 8, 0;
}
CUresult cuTensorMapEncodeTiled(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
                                const cuuint64_t *shape, const cuuint64_t *strides, const cuuint32_t *box,
                                const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    IN_CONTEXT;
    REQUIRE((uintptr_t)map % 64 == 0 && (uintptr_t)address % 16 == 0 && (uintptr_t)address >> 57 == 0 && rank <= 4);
    uint64_t words[16] = {(uintptr_t)address, type, swizzle};
    for (unsigned i = 0; i < rank; i++) words[4 + i] = shape[i], words[8 + i] = i ? strides[i - 1] : 0, words[12 + i] = box[i];
    return memcpy(map, words, sizeof words), 0;
}
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) {
    IN_CONTEXT;
    REQUIRE(function == (CUfunction)0x7f0000003000 && !extra && config->gridDimY * config->gridDimZ == 1);
    __auto_type kept = launches + launched++ % KEPT;
    kept->stream = (uintptr_t)config->hStream, kept->grid = config->gridDimX, kept->threads = config->blockDimX;
    kept->cluster = 1, kept->dependent = 0;
    for (CUlaunchAttribute *one = config->attrs; one < config->attrs + config->numAttrs; one++)
        if (one->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) kept->cluster = one->value.clusterDim.x;
        else if (one->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) kept->dependent = 1;
    return memcpy(kept->arguments, arguments[0], argument_bytes), 0;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    const CUstreamCaptureMode wanted = *mode;
    return *mode = capture_mode, capture_mode = wanted, 0;
}
#undef cuStreamGetCaptureInfo
CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id) {
    return *status = capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE, *id = capture, 0;
}
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **nodes, size_t *count) {
    REQUIRE(!nodes && !count);
    return *graph = (CUgraph)(of_graph + capture), cuStreamGetCaptureInfo(stream, status, id);
}
CUresult cuUserObjectCreate(CUuserObject *object, void *pointer, CUhostFn destroy, unsigned count, unsigned flags) {
    REQUIRE(count == 1 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    return *(*object = malloc(sizeof **object)) = (struct CUuserObject_st){destroy, pointer}, 0;
}
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
    REQUIRE(count == 1 && flags == CU_GRAPH_USER_OBJECT_MOVE);
    return *(CUuserObject *)graph = object, 0;
}
