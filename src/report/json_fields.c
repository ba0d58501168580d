#include "report/json_fields.h"

#include "report/results.h"

/* FIELD(key, member, type, ...) describes a member of RECORD. */
#define FIELD(name, member, ...)                                               \
    {                                                                          \
        .key = (name), .offset = offsetof(RECORD, member), .type = __VA_ARGS__ \
    }
#define END \
    {       \
        0   \
    }

#define RECORD struct finding_frame
const struct field FRAME_FIELDS[] = {
    FIELD("function", function, FIELD_TEXT), FIELD("symbol", symbol, FIELD_TEXT),   FIELD("file", file, FIELD_TEXT),
    FIELD("line", line, FIELD_U32),          FIELD("source", source, FIELD_TEXT),   FIELD("module", module, FIELD_TEXT),
    FIELD("offset", offset, FIELD_ADDRESS),  FIELD("inlined", inlined, FIELD_BOOL), END,
};
#undef RECORD

#define RECORD struct finding_access
static const struct field ACCESS_FIELDS[] = {
    FIELD("space", space, FIELD_NAME, .required = true, .names = &SPACE_NAMES),
    FIELD("direction", direction, FIELD_NAME, .required = true, .names = &DIRECTION_NAMES),
    FIELD("address", address, FIELD_ADDRESS, .required = true),
    FIELD("size", size, FIELD_U64),
    FIELD("alignment", alignment, FIELD_U32),
    FIELD("host_memory", host_memory, FIELD_BOOL),
    END,
};
#undef RECORD

#define RECORD struct finding_block
static const struct field BLOCK_FIELDS[] = {
    FIELD("kind", kind, FIELD_NAME, .required = true, .names = &BLOCK_NAMES),
    FIELD("start", start, FIELD_ADDRESS, .required = true),
    FIELD("size", size, FIELD_U64, .required = true),
    FIELD("name", name, FIELD_TEXT),
    FIELD("allocated", allocated, FIELD_STACK),
    FIELD("freed", freed, FIELD_STACK),
    END,
};
#undef RECORD

#define RECORD struct finding_api
static const struct field API_FIELDS[] = {
    FIELD("call", call, FIELD_TEXT),
    FIELD("error", error, FIELD_TEXT),
    FIELD("code", code, FIELD_U32),
    FIELD("message", message, FIELD_TEXT),
    END,
};
#undef RECORD

#define RECORD struct finding_counts
static const struct field COUNT_FIELDS[] = {
    FIELD("total", total, FIELD_U64, .required = true),
    FIELD("first_launch_accesses", accesses, FIELD_U64),
    FIELD("lowest", lowest, FIELD_ADDRESS),
    FIELD("highest", highest, FIELD_ADDRESS),
    FIELD("last_launch", last_launch, FIELD_U64),
    FIELD("bytes", bytes, FIELD_U64),
    END,
};
#undef RECORD

#define RECORD struct group
const struct field GROUP_FIELDS[] = {
    FIELD("kind", finding.kind, FIELD_NAME, .required = true, .names = &KIND_NAMES),
    FIELD("status", status, FIELD_NAME, .required = true, .names = &STATUS_NAMES),
    FIELD("fingerprint", fingerprint, FIELD_TEXT, .required = true),
    FIELD("process", finding.process, FIELD_U32),
    FIELD("kernel", finding.kernel, FIELD_TEXT),
    FIELD("kernel_symbol", finding.kernel_symbol, FIELD_TEXT),
    FIELD("launch", finding.launch, FIELD_U64),
    FIELD("graph", finding.graph, FIELD_BOOL),
    FIELD("has_thread", finding.has_thread, FIELD_BOOL),
    FIELD("thread", finding.thread, FIELD_XYZ),
    FIELD("block", finding.block_index, FIELD_XYZ),
    FIELD("access", finding.access, FIELD_OBJECT, .members = ACCESS_FIELDS),
    FIELD("argument", finding.argument, FIELD_U32),
    FIELD("api", finding.api, FIELD_OBJECT, .members = API_FIELDS),
    FIELD("counts", finding.counts, FIELD_OBJECT, .required = true, .members = COUNT_FIELDS),
    FIELD("limit", finding.limit, FIELD_U64),
    FIELD("needed", finding.needed, FIELD_U64),
    FIELD("heap_exhausted", finding.heap_exhausted, FIELD_BOOL),
    FIELD("ended_kernel", finding.ended_kernel, FIELD_BOOL),
    FIELD("detail", finding.detail, FIELD_TEXT),
    FIELD("device_stack", finding.device, FIELD_STACK),
    FIELD("host_stack", finding.host, FIELD_STACK),
    FIELD("allocation", finding.block, FIELD_OBJECT, .members = BLOCK_FIELDS),
    FIELD("origin", finding.origin, FIELD_OBJECT, .members = BLOCK_FIELDS),
    END,
};
#undef RECORD

#define RECORD struct report_unchecked
const struct field UNCHECKED_FIELDS[] = {
    FIELD("kernel", kernel, FIELD_TEXT),    FIELD("module", module, FIELD_TEXT),    FIELD("reason", reason, FIELD_TEXT),
    FIELD("accesses", accesses, FIELD_U64), FIELD("launches", launches, FIELD_U64), END,
};
#undef RECORD

#define RECORD struct note
const struct field NOTE_FIELDS[] = {
    FIELD("kind", kind, FIELD_NAME, .required = true, .names = &NOTE_NAMES),
    FIELD("text", text, FIELD_TEXT, .required = true),
    END,
};
#undef RECORD

#define RECORD struct results
const struct field RUN_FIELDS[] = {
    FIELD("exit_status", ending.exit_status, FIELD_U32, .required = true),
    FIELD("signal", ending.signal, FIELD_U32),
    FIELD("ignore_exit_status", ending.ignore_exit_status, FIELD_BOOL),
    FIELD("processes", ending.processes, FIELD_U64, .required = true),
    FIELD("launches", ending.launches, FIELD_U64, .required = true),
    FIELD("filtered_launches", ending.filtered_launches, FIELD_U64),
    FIELD("unchecked_launches", ending.unchecked_launches, FIELD_U64),
    FIELD("out_of_scope", ending.out_of_scope, FIELD_U64),
    FIELD("leak_check", leak_check, FIELD_BOOL),
    FIELD("allow_unchecked", allow_unchecked, FIELD_BOOL),
    END,
};
#undef RECORD
