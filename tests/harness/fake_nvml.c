/* A stand-in for libnvidia-ml.so.1 with two GPUs. The words in the file SCENARIO say what is wrong;
   what concerns one GPU concerns GPU 1. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK, NOT_SUPPORTED = 3, NOT_FOUND = 6, NOT_LOADED = 9, LOST = 15, MISMATCH = 18, UNKNOWN = 999 };
enum { GPU_1 = 2, MIG_INSTANCE = 100 }; /* A handle is the index plus one. */

typedef struct { char legacy[16]; unsigned numbers[5]; char bus[32]; } Pci;
typedef struct { unsigned id, scope; long long time, latency; int type, result; unsigned long long value; } Field;

static char scenario[256];
static int is(const char *word) { return strstr(scenario, word) != NULL; }

int nvmlInitWithFlags(unsigned flags) {
    FILE *file = fopen(SCENARIO, "r");
    if (!fgets(scenario, sizeof scenario, file)) scenario[0] = 0;
    fclose(file);
    file = fopen(SCENARIO ".callers", "a");
    fprintf(file, "%d\n", getpid());
    fclose(file);
    puts("Real libraries print here too.");
    fflush(stdout);
    while (is("hang")) pause();
    if (is("exit")) exit(7);
    return is("init_error") ? UNKNOWN : is("mismatch") ? MISMATCH : is("stub") ? NOT_LOADED : OK;
}
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) { return "Some error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { snprintf(out, size, "550.54.15"); return OK; }
int nvmlSystemGetCudaDriverVersion(int *out) { *out = 12040; return OK; }
int nvmlDeviceGetCount_v2(unsigned *out) { *out = is("none_seen") ? 0 : is("vanished") ? 1 : 2; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *out) {
    *out = index + 1;
    return *out == GPU_1 && is("lost") ? LOST : OK;
}
int nvmlDeviceGetMinorNumber(long gpu, unsigned *out) { *out = gpu - 1; return OK; }
int nvmlDeviceGetName(long gpu, char *out, unsigned size) { snprintf(out, size, "Fake GPU"); return OK; }
int nvmlDeviceGetUUID(long gpu, char *out, unsigned size) {
    snprintf(out, size, gpu == MIG_INSTANCE ? "MIG-fake" : "GPU-fake-%ld", gpu - 1);
    return OK;
}
int nvmlDeviceGetPciInfo_v3(long gpu, Pci *out) {
    snprintf(out->bus, sizeof out->bus, "00000000:%s:00.0", gpu == GPU_1 ? "9B" : "3B");
    return OK;
}
int nvmlDeviceGetTotalEccErrors(long gpu, int uncorrected, int aggregate, unsigned long long *out) {
    *out = !uncorrected || aggregate ? 9 : gpu == GPU_1 && is("ecc") ? 1 + is("ecc_again") : 0;
    return OK;
}
int nvmlDeviceGetRemappedRows(long gpu, unsigned *a, unsigned *b, unsigned *pending, unsigned *failed) {
    *pending = gpu == GPU_1 && is("remap_pending");
    *failed = gpu == GPU_1 && is("remap_failed");
    return OK;
}
int nvmlDeviceGetMigMode(long gpu, unsigned *current, unsigned *pending) {
    *current = *pending = gpu == GPU_1;
    return is("mig") ? OK : NOT_SUPPORTED;
}
int nvmlDeviceGetMaxMigDeviceCount(long gpu, unsigned *out) { *out = 7; return OK; }
int nvmlDeviceGetMigDeviceHandleByIndex(long gpu, unsigned slot, long *out) {
    *out = MIG_INSTANCE;
    return slot == 2 ? OK : NOT_FOUND;
}
int nvmlDeviceGetFieldValues(long gpu, int count, Field *fields) {
    const char *action = strstr(scenario, "action=");
    fields->result = is("cleared") || is("needs_reset") || action ? OK : NOT_SUPPORTED;
    fields->value = gpu != GPU_1 ? 0 : action ? atoi(action + strlen("action=")) : is("needs_reset");
    return OK;
}
