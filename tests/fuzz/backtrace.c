/* A cubin, with faults in it whose registers and stack are the input's last bytes. */
#include <string.h>

#include "symbols/device.h"

enum { MAX_FUNCTIONS = 16, PLACES = 4 };

static void describe(struct device_symbols *symbols, struct gmc_fault *fault)
{
    source_frames frames = {0};
    device_symbols_backtrace(symbols, fault, &frames);
    source_frames_deinit(&frames);
    for (fault->space = GMC_SPACE_SHARED; fault->space <= GMC_SPACE_CONSTANT; fault->space++) {
        struct device_variable variable;
        if (device_symbols_variable(symbols, fault, &variable))
            free(variable.name);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cubin *cubin = NULL;
    error_destroy(cubin_open(data, size, &cubin));
    struct gmc_fault fault;
    if (cubin && size >= sizeof fault) {
        memcpy(&fault, data + size - sizeof fault, sizeof fault);
        fault.flags |= GMC_FAULT_HAS_REGISTERS;
        fault.kernel %= MAX_FUNCTIONS;
        struct device_symbols *symbols = device_symbols_create(cubin);
        for (uint32_t i = 0; i < cubin->functions.count && i < MAX_FUNCTIONS; i++) {
            for (uint32_t place = 0; place < PLACES; place++) {
                fault.function = i;
                fault.offset = cubin->functions.items[i].code_size / PLACES * place;
                describe(symbols, &fault);
            }
        }
        device_symbols_destroy(symbols);
    }
    cubin_close(cubin);
    return 0;
}
