/* A stand-in for libcuda, for the driver probe. FAKE_CUDA names one way to misbehave, and FAKE_CUDA_GPU the UUID to
   do it on. Every start is logged to FAKE_CUDA_LOG with the GPUs that the process could see. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is(const char *mode) {
    const char *chosen = getenv("FAKE_CUDA"), *gpu = getenv("FAKE_CUDA_GPU");
    return chosen && !strcmp(chosen, mode) && (!gpu || !strcmp(gpu, getenv("CUDA_VISIBLE_DEVICES")));
}

int cuInit(unsigned flags) {
    FILE *log = fopen(getenv("FAKE_CUDA_LOG"), "a");
    fprintf(log, "%d %s\n", getpid(), getenv("CUDA_VISIBLE_DEVICES"));
    fclose(log);
    return is("not_ready") ? 802 : 0;
}

int cuGetErrorName(int status, const char **name) { *name = "CUDA_ERROR_SYSTEM_NOT_READY"; return 0; }
int cuGetErrorString(int status, const char **text) { *text = "system not yet initialized"; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDevicePrimaryCtxRetain(long *context, int device) { *context = device + 1; return 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuCtxSynchronize(void) { return 0; }
int cuCtxEnablePeerAccess(void *peer, unsigned flags) { return 0; }
int cuModuleLoadData(void *module, const char *image) { return 0; }
int cuModuleGetFunction(void *function, void *module, const char *name) { return 0; }
int cuMemAlloc_v2(void **address, size_t size) { *address = malloc(size); return 0; }
int cuMemcpyHtoD_v2(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }

int cuMemcpyPeer(void *to, long target, void *from, long source, size_t size) {
    while (is("copy_hangs")) pause();
    if (!(is("copy_lost") && source == 3 && target == 2)) memcpy(to, from, size);
    return 0;
}

int cuLaunchKernel(void *function, int gx, int gy, int gz, int count, int by, int bz, int shared, void *stream,
                   float ***arguments, void *extra) {
    if (is("crash")) raise(SIGSEGV);
    while (is("hang")) pause();
    for (int index = is("wrong"); index < count; index++) (*arguments[0])[index] *= 2;
    return 0;
}
