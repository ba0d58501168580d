#include "preload/findings.h"

#include <stdio.h>
#include <string.h>

#include "preload/channel.h"
#include "preload/journal.h"

uint32_t findings_api(const char *symbol)
{
    char name[GMC_TEXT_BYTES];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(symbol, "_"), symbol);
    return journal_text(name);
}

void findings_send_with(struct call *call, struct gmc_host_finding finding, int fd)
{
    if (call) {
        finding.api = findings_api(call->symbol);
        finding.stack = call_stack(call);
    }
    channel_send(&(struct gmc_request){.kind = GMC_REQUEST_FINDING, .finding = finding}, fd);
}

void findings_send(struct call *call, struct gmc_host_finding finding)
{
    findings_send_with(call, finding, -1);
    if (call)
        channel_flush();
}

struct gmc_host_finding findings_of_result(enum gmc_finding_kind kind, CUresult result)
{
    const char *description = NULL;
    driver.cuGetErrorString(result, &description);
    return (struct gmc_host_finding){.kind = kind,
                                     .result = result,
                                     .result_name = journal_text(driver_error_name(result)),
                                     .result_description = journal_text(description)};
}
