#include "preload/nvml.h"

#include <dlfcn.h>
#include <stdio.h>

/* From nvml.h, which not every toolkit installs. */
enum {
    TEMPERATURE_OF_GPU = 0,
    THRESHOLD_SLOWDOWN = 1,
    ERRORS_CORRECTED = 0,
    ERRORS_UNCORRECTED = 1,
    SINCE_DRIVER_LOAD = 0,
    SLOWED_BY_HEAT = 0x20 | 0x40,
    SLOWED_BY_POWER_BRAKE = 0x80,
    ERROR_GPU_IS_LOST = 15,
};

#define NVML(library, name, ...)                                   \
    ({                                                             \
        int (*function)() = driver_dlsym()(library, "nvml" #name); \
        function ? function(__VA_ARGS__) : -1;                     \
    })

static void describe(void *nvml, void *gpu, FILE *out)
{
    unsigned degrees = 0, threshold = 0;
    unsigned long long reasons = 0, corrected = 0, uncorrected = 0;
    int status = NVML(nvml, DeviceGetTemperature, gpu, TEMPERATURE_OF_GPU, &degrees);
    if (status == ERROR_GPU_IS_LOST)
        fputs(", the GPU has fallen off the bus", out);
    if (!status)
        fprintf(out, ", temperature %u C", degrees);
    if (!status && !NVML(nvml, DeviceGetTemperatureThreshold, gpu, THRESHOLD_SLOWDOWN, &threshold))
        fprintf(out, " (slows down at %u C)", threshold);
    (void)NVML(nvml, DeviceGetCurrentClocksThrottleReasons, gpu, &reasons);
    if (reasons & SLOWED_BY_HEAT)
        fputs(", slowed down by heat", out);
    if (reasons & SLOWED_BY_POWER_BRAKE)
        fputs(", slowed down by the power supply", out);
    if (!NVML(nvml, DeviceGetTotalEccErrors, gpu, ERRORS_CORRECTED, SINCE_DRIVER_LOAD, &corrected) &&
        !NVML(nvml, DeviceGetTotalEccErrors, gpu, ERRORS_UNCORRECTED, SINCE_DRIVER_LOAD, &uncorrected))
        fprintf(out, ", %llu corrected and %llu uncorrected ECC errors", corrected, uncorrected);
}

bool nvml_describe(const char *bus, char *text, size_t size)
{
    char parts[256] = "";
    void *gpu = NULL;
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (nvml && !NVML(nvml, Init_v2)) {
        FILE *out = NVML(nvml, DeviceGetHandleByPciBusId_v2, bus, &gpu) ? NULL : fmemopen(parts, sizeof parts, "w");
        if (out) {
            describe(nvml, gpu, out);
            fclose(out);
        }
        (void)NVML(nvml, Shutdown);
    }
    (void)dlerror();
    return *parts && snprintf(text, size, "%s", parts + sizeof ", " - 1) > 0;
}
