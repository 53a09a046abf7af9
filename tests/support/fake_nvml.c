/* A stand-in for libnvidia-ml.so.1. Every call reads its answer afresh from the file that FAKE_NVML_STATE names, whose
 * lines are `key value`. A value of `!N` is the return code N; `!hang` and `!crash` do that; no line is NOT_SUPPORTED.
 *
 * A file `<state>.d/<gpu>.<pid>` holding "kind bytes percent" is a process's allocation, and how busy it keeps the GPU.
 * As on a real card, it lasts as long as the process does. */
#include <dirent.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, MOST = 256 };
typedef unsigned long long u64;
typedef struct { unsigned pid; u64 used; unsigned gpu_instance, compute_instance; } process;
typedef struct { unsigned pid; u64 time; unsigned busy, memory, encoder, decoder; } process_sample;
typedef struct { unsigned version; u64 total, reserved, free, used; } memory_v2;
typedef struct { char legacy[16]; unsigned domain, bus, device, id, subsystem; char address[32]; } pci;
typedef struct { unsigned id, scope; int64_t time, latency; unsigned type, code; u64 value; } field;
typedef struct { unsigned char cluster[16]; unsigned code, clique; unsigned char state; } fabric;

/* A handle is 1 + a GPU's number. MIG instance i of GPU g is numbered 100 * (g + 1) + i. */
#define NUMBER(handle) ((int)(intptr_t)(handle) - 1)
#define TRY(call) do { int failed = (call); if (failed) return failed; } while (0)
static __thread char value[8192];
static __thread unsigned percents[MOST]; /* of the allocations that were last listed */

static int lookup(const char *key) {
    FILE *state = fopen(getenv("FAKE_NVML_STATE"), "r");
    char line[sizeof value];
    size_t length = strlen(key);
    int found = 0;
    while (state && !found && fgets(line, sizeof line, state))
        found = !strncmp(line, key, length) && line[length] == ' ';
    if (state) fclose(state);
    if (!found) return NOT_SUPPORTED;
    line[strcspn(line, "\n")] = 0;
    strcpy(value, line + length + 1);
    while (!strcmp(value, "!hang")) pause();
    if (!strcmp(value, "!crash")) raise(SIGKILL);
    return value[0] == '!' ? atoi(value + 1) : OK;
}

static int of(void *gpu, const char *name) {
    char key[64];
    snprintf(key, sizeof key, "%d.%s", NUMBER(gpu), name);
    return lookup(key);
}

static int text(int code, char *out, unsigned size) { TRY(code); snprintf(out, size, "%s", value); return OK; }
static int number(int code, unsigned *out) { TRY(code); *out = atoi(value); return OK; }

static int alive(unsigned pid) {
    char path[64], line[512] = "";
    snprintf(path, sizeof path, "/proc/%u/stat", pid);
    FILE *stat = fopen(path, "r");
    if (!stat) return 0;
    char *end = fgets(line, sizeof line, stat) ? strrchr(line, ')') : NULL;
    fclose(stat);
    return end && end[2] != 'Z';
}

/* The allocations of one kind, or of all if `kind` is NULL. */
static unsigned allocations(void *gpu, const char *kind, process *out) {
    char path[4096], its_kind[16];
    unsigned count = 0, pid;
    int its_gpu, length = snprintf(path, sizeof path, "%s.d/", getenv("FAKE_NVML_STATE"));
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && count < MOST && (entry = readdir(folder));) {
        if (sscanf(entry->d_name, "%d.%u", &its_gpu, &pid) != 2 || its_gpu != NUMBER(gpu)) continue;
        strcpy(path + length, entry->d_name);
        FILE *file = fopen(path, "r");
        u64 used;
        if (file && fscanf(file, "%15s %llu %u", its_kind, &used, percents + count) == 3 && (!kind || !strcmp(kind, its_kind)) &&
            (pid > 4000000 || alive(pid))) /* a pid past any real one stands for a process of another namespace */
            out[count++] = (process){pid, used, -1, -1};
        if (file) fclose(file);
    }
    if (folder) closedir(folder);
    return count;
}

static int list(void *gpu, const char *kind, unsigned *count, process *out) {
    process found[MOST];
    TRY(of(gpu, "processes"));
    unsigned room = *count;
    *count = allocations(gpu, kind, found);
    if (*count > room) return INSUFFICIENT_SIZE;
    if (*count) memcpy(out, found, *count * sizeof *found);
    return OK;
}

static int memory(void *gpu, memory_v2 *out) {
    process found[MOST];
    TRY(of(gpu, "memory"));
    sscanf(value, "%llu %llu %llu", &out->total, &out->reserved, &out->used);
    for (unsigned count = allocations(gpu, NULL, found); count--;) out->used += found[count].used;
    out->free = out->used + out->reserved < out->total ? out->total - out->reserved - out->used : 0;
    return OK;
}

int nvmlInitWithFlags(unsigned flags) { return lookup("init"); }
int nvmlInit_v2(void) { return lookup("init"); }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) { return "Error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return text(lookup("driver"), out, size); }
int nvmlSystemGetCudaDriverVersion_v2(unsigned *out) { return number(lookup("cuda"), out); }
int nvmlDeviceGetCount_v2(unsigned *out) { return number(lookup("count"), out); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **out) { return of(*out = (void *)(intptr_t)(index + 1), "handle"); }
int nvmlDeviceGetUUID(void *gpu, char *out, unsigned size) { return text(of(gpu, "uuid"), out, size); }
int nvmlDeviceGetName(void *gpu, char *out, unsigned size) { return text(of(gpu, "name"), out, size); }
int nvmlDeviceGetIndex(void *gpu, unsigned *out) { *out = NUMBER(gpu); return OK; }
int nvmlDeviceGetMinorNumber(void *gpu, unsigned *out) { return number(of(gpu, "minor"), out); }
int nvmlDeviceGetComputeMode(void *gpu, unsigned *out) { return number(of(gpu, "compute_mode"), out); }
int nvmlDeviceGetDisplayActive(void *gpu, unsigned *out) { return number(of(gpu, "display"), out); }
int nvmlDeviceGetMaxMigDeviceCount(void *gpu, unsigned *out) { *out = 7; return OK; }
int nvmlDeviceGetComputeRunningProcesses_v3(void *gpu, unsigned *n, process *out) { return list(gpu, "compute", n, out); }
int nvmlDeviceGetGraphicsRunningProcesses_v3(void *gpu, unsigned *n, process *out) { return list(gpu, "graphics", n, out); }
int nvmlDeviceGetMPSComputeRunningProcesses_v3(void *gpu, unsigned *n, process *out) { return list(gpu, "mps", n, out); }
int nvmlDeviceGetComputeRunningProcesses_v2(void *gpu, unsigned *n, process *out) { return list(gpu, "compute", n, out); }
int nvmlDeviceGetGraphicsRunningProcesses_v2(void *gpu, unsigned *n, process *out) { return list(gpu, "graphics", n, out); }
int nvmlDeviceGetMemoryInfo_v2(void *gpu, memory_v2 *out) { TRY(of(gpu, "memory_v2")); return memory(gpu, out); }

int nvmlDeviceGetMemoryInfo(void *gpu, u64 out[3]) {
    memory_v2 found;
    TRY(memory(gpu, &found));
    out[0] = found.total, out[1] = found.free, out[2] = found.used + found.reserved;
    return OK;
}

int nvmlDeviceGetPciInfo_v3(void *gpu, pci *out) {
    memset(out, 0, sizeof *out);
    TRY(number(of(gpu, "bus"), &out->bus));
    snprintf(out->address, sizeof out->address, "00000000:%02X:00.0", out->bus);
    return OK;
}

int nvmlDeviceGetCudaComputeCapability(void *gpu, int *major, int *minor) {
    TRY(of(gpu, "capability"));
    sscanf(value, "%d %d", major, minor);
    return OK;
}

int nvmlDeviceGetMigMode(void *gpu, unsigned *current, unsigned *pending) {
    TRY(number(of(gpu, "mig"), current));
    *pending = *current;
    return OK;
}

int nvmlDeviceGetMigDeviceHandleByIndex(void *gpu, unsigned slot, void **out) {
    *out = (void *)(100 * (intptr_t)gpu + slot + 1);
    return of(*out, "handle") ? NOT_FOUND : OK;
}

int nvmlDeviceGetTotalEccErrors(void *gpu, unsigned uncorrected, unsigned counter, u64 *out) {
    TRY(of(gpu, uncorrected ? "ecc_uncorrected" : "ecc_corrected"));
    *out = atoll(value);
    return OK;
}

int nvmlDeviceGetRemappedRows(void *gpu, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
    TRY(of(gpu, "rows"));
    sscanf(value, "%u %u %u %u", corrected, uncorrected, pending, failed);
    return OK;
}

int nvmlDeviceGetFieldValues(void *gpu, int count, field *fields) {
    for (field *each = fields; each < fields + count; each++) {
        each->code = each->id == 230 ? of(gpu, "recovery_action") : NOT_SUPPORTED;
        each->type = 1, each->value = atoi(value);
    }
    return OK;
}

int nvmlDeviceGetGpuFabricInfo(void *gpu, fabric *out) {
    TRY(of(gpu, "fabric"));
    sscanf(value, "%hhu %u", &out->state, &out->code);
    return OK;
}

int nvmlDeviceGetUtilizationRates(void *gpu, unsigned out[2]) {
    process found[MOST];
    TRY(number(of(gpu, "busy"), out));
    for (unsigned count = allocations(gpu, NULL, found); count--;) out[0] += percents[count];
    out[0] = out[0] > 100 ? 100 : out[0], out[1] = 0;
    return OK;
}

int nvmlDeviceGetProcessUtilization(void *gpu, process_sample *out, unsigned *count, u64 since) {
    process found[MOST];
    unsigned offset, busy = 0;
    TRY(number(of(gpu, "pid_offset"), &offset)); /* some drivers give a container the host's pids here */
    if (!out) return *count = MOST, INSUFFICIENT_SIZE;
    for (unsigned each = allocations(gpu, NULL, found); each--;)
        if (percents[each]) out[busy++] = (process_sample){found[each].pid + offset, since + 1, percents[each]};
    return (*count = busy) ? OK : NOT_FOUND;
}

int nvmlDeviceGetCurrentClocksEventReasons(void *gpu, u64 *out) { TRY(of(gpu, "clock_reasons")); *out = atoll(value); return OK; }
int nvmlDeviceGetClockInfo(void *gpu, unsigned kind, unsigned *out) { return number(of(gpu, "clock"), out); }
int nvmlDeviceGetMaxClockInfo(void *gpu, unsigned kind, unsigned *out) { return number(of(gpu, "top_clock"), out); }
int nvmlDeviceGetTemperature(void *gpu, unsigned sensor, unsigned *out) { return number(of(gpu, "celsius"), out); }
int nvmlDeviceGetCurrPcieLinkWidth(void *gpu, unsigned *out) { return number(of(gpu, "lanes"), out); }
int nvmlDeviceGetCurrPcieLinkGeneration(void *gpu, unsigned *out) { return number(of(gpu, "pcie"), out); }
int nvmlDeviceGetPcieThroughput(void *gpu, unsigned inward, unsigned *out) { return number(of(gpu, inward ? "kb_in" : "kb_out"), out); }

static int between(void *first, void *second, const char *name, unsigned *out) {
    char key[32];
    snprintf(key, sizeof key, "%s.%d", name, NUMBER(second));
    return number(of(first, key), out);
}

int nvmlDeviceGetTopologyCommonAncestor(void *first, void *second, unsigned *out) { return between(first, second, "level", out); }
int nvmlDeviceGetP2PStatus(void *first, void *second, unsigned what, unsigned *out) { return between(first, second, "nvlink", out); }
