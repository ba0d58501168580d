#include <string.h>

#include "report/suppressions.h"
#include "samples.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = or_exit(strndup((const char *)data, size));
    struct suppressions suppressions = {0};
    error_destroy(suppressions_parse(&suppressions, "rules", text));
    const struct finding *const findings[] = {&OVERRUN, &API_ERROR, &LEAK, &HOSTILE, &(struct finding){0}};
    for (size_t i = 0; i < COUNT_OF(findings); i++)
        suppressions_match(&suppressions, &(struct group){.finding = *findings[i], .fingerprint = "0123456789abcdef"});
    suppressions_deinit(&suppressions);
    return 0;
}
