/* A stand-in libamd_smi.so for the real binding: one MI300X at 0000:20:00.0, listed as PARTS partitions.
 * The test adds a "not supported" stub for every other function that the binding looks for. */
#include <stdint.h>
#include <string.h>

struct version { uint32_t major, minor, release; const char *build; };
struct asic { char name[256]; uint32_t vendor; char vendor_name[256]; uint32_t subvendor; uint64_t device; };

static int fill(uint32_t *count, uintptr_t *handles, uint32_t wanted) {
    for (*count = 0; *count < wanted; ++*count)
        if (handles) handles[*count] = *count + 1;
    return 0;
}

int amdsmi_init(uint64_t flags) { return 0; }
int amdsmi_shut_down(void) { return 0; }
int amdsmi_get_lib_version(struct version *out) { *out = (struct version){MAJOR, 0, 2, "stand-in"}; return 0; }
int amdsmi_get_socket_handles(uint32_t *count, uintptr_t *handles) { return fill(count, handles, 1); }
int amdsmi_get_processor_handles(void *socket, uint32_t *count, uintptr_t *handles) { return fill(count, handles, PARTS); }
int amdsmi_get_gpu_device_bdf(uintptr_t gpu, uint64_t *bdf) { *bdf = 0x20 << 8 | (gpu - 1); return 0; }
int amdsmi_get_gpu_device_uuid(uintptr_t gpu, uint32_t *room, char *out) { strcpy(out, "amd-uuid-1"); return 0; }
int amdsmi_get_gpu_driver_info(uintptr_t gpu, char *version) { strcpy(version, "6.14.14"); return 0; }
int amdsmi_get_gpu_memory_total(uintptr_t gpu, int kind, uint64_t *bytes) { *bytes = (196592ULL << 20) / PARTS; return 0; }
int amdsmi_get_gpu_compute_partition(uintptr_t gpu, char *out, uint32_t room) { strcpy(out, PARTS == 8 ? "CPX" : "SPX"); return 0; }

int amdsmi_get_gpu_asic_info(uintptr_t gpu, struct asic *out) {
    strcpy(out->name, "AMD Instinct MI300X");
    out->device = 0x74a1;
    return 0;
}
