/* A stand-in libnvidia-ml.so.1 for the real binding. Each nvmlInit reads the file named by -DFACTS, of lines like
 * "2.name=Tesla T4" (GPU 2) or "system.driver=580.1". A value "!15" is that error code, and a fact that is left out
 * is "not supported". Each init also appends a line to the file named by -DCALLS. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, DRIVER_NOT_LOADED = 9, SLOTS = 8 };
/* 1 + GPU * 16, plus 1 + slot for a MIG device. 0 is the system. */
typedef uintptr_t handle;

static char facts[1 << 20] = "\n", value[256];

static int look_up(handle of, const char *fact) {
    char key[64];
    if (!of) sprintf(key, "\nsystem.%s=", fact);
    else if ((of - 1) % 16) sprintf(key, "\n%d.mig%d.%s=", (int)(of - 1) / 16, (int)(of - 1) % 16 - 1, fact);
    else sprintf(key, "\n%d.%s=", (int)(of - 1) / 16, fact);
    const char *line = strstr(facts, key);
    if (!line || sscanf(line + strlen(key), "%255[^\n]", value) != 1) return NOT_SUPPORTED;
    return value[0] == '!' ? atoi(value + 1) : SUCCESS;
}

#define NEED(of, fact) do { int code = look_up(of, fact); if (code) return code; } while (0)
#define TEXT(of, fact) { NEED(of, fact); snprintf(text, room, "%s", value); return SUCCESS; }
#define NUMBER(of, fact) { NEED(of, fact); *number = atoi(value); return SUCCESS; }
#define PAIR(of, fact) { NEED(of, fact); sscanf(value, "%u %u", first, second); return SUCCESS; }

int nvmlInitWithFlags(unsigned flags) {
    FILE *file = fopen(CALLS, "a");
    if (file) fprintf(file, "%d\n", getpid()), fclose(file);
    if (!(file = fopen(FACTS, "r"))) return DRIVER_NOT_LOADED;
    facts[1 + fread(facts + 1, 1, sizeof facts - 2, file)] = 0;
    fclose(file);
    NEED(0, "init");
    if (!strcmp(value, "crash")) raise(SIGSEGV);
    while (!strcmp(value, "hang")) sleep(1);
    return SUCCESS;
}
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int code) { return "an error of the stand-in"; }

int nvmlSystemGetDriverVersion(char *text, unsigned room) TEXT(0, "driver")
int nvmlSystemGetCudaDriverVersion(unsigned *number) NUMBER(0, "cuda")
int nvmlSystemGetCudaDriverVersion_v2(unsigned *number) NUMBER(0, "cuda")
int nvmlDeviceGetCount_v2(unsigned *number) NUMBER(0, "count")
int nvmlDeviceGetName(handle gpu, char *text, unsigned room) TEXT(gpu, "name")
int nvmlDeviceGetUUID(handle gpu, char *text, unsigned room) TEXT(gpu, "uuid")
int nvmlDeviceGetNumGpuCores(handle gpu, unsigned *number) NUMBER(gpu, "cores")
int nvmlDeviceGetVirtualizationMode(handle gpu, unsigned *number) NUMBER(gpu, "virtual")
int nvmlDeviceGetCudaComputeCapability(handle gpu, unsigned *first, unsigned *second) PAIR(gpu, "capability")
int nvmlDeviceGetMigMode(handle gpu, unsigned *first, unsigned *second) PAIR(gpu, "mig")
int nvmlDeviceGetRemappedRows(handle gpu, unsigned *a, unsigned *b, unsigned *first, unsigned *second) PAIR(gpu, "remap")
int nvmlDeviceGetMaxMigDeviceCount(handle gpu, unsigned *number) { *number = SLOTS; return SUCCESS; }
int nvmlDeviceGetMinorNumber(handle gpu, unsigned *number) { *number = gpu / 16; return SUCCESS; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *gpu) {
    *gpu = 1 + index * 16;
    return look_up(*gpu, "open");
}

int nvmlDeviceGetMigDeviceHandleByIndex(handle gpu, unsigned slot, handle *slice) {
    *slice = gpu + 1 + slot;
    return look_up(*slice, "name") == NOT_SUPPORTED ? NOT_FOUND : SUCCESS;
}

int nvmlDeviceGetMemoryInfo(handle gpu, uint64_t *total) {
    NEED(gpu, "mib");
    *total = (uint64_t)atoi(value) << 20;
    return SUCCESS;
}
int nvmlDeviceGetMemoryInfo_v2(handle gpu, uint64_t *versioned) { return nvmlDeviceGetMemoryInfo(gpu, versioned + 1); }

struct pci { char short_id[16]; uint32_t domain, bus, device, ids, subsystem; char id[32]; };
int nvmlDeviceGetPciInfo_v3(handle gpu, struct pci *pci) {
    NEED(gpu, "pci");
    sscanf(value, "%x:%x:%x.0 %x", &pci->domain, &pci->bus, &pci->device, &pci->ids);
    pci->ids = pci->ids << 16 | 0x10de;
    sprintf(pci->short_id, "%04X:%02X:%02X.0", pci->domain & 0xffff, pci->bus & 0xff, pci->device & 0xff);
    sprintf(pci->id, "%08X:%02X:%02X.0", pci->domain, pci->bus & 0xff, pci->device & 0xff);
    return SUCCESS;
}

struct fabric { uint32_t version; uint8_t cluster[16]; uint32_t status, clique; uint8_t state; };
int nvmlDeviceGetGpuFabricInfoV(handle gpu, struct fabric *fabric) {
    NEED(gpu, "fabric");
    for (int byte = 0; byte < 16; byte++) sscanf(value + 2 * byte, "%2hhx", &fabric->cluster[byte]);
    fabric->clique = atoi(value + 33);
    fabric->state = 3;
    return SUCCESS;
}
