#include "preload/python.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

#include "base/memory.h"
#include "preload/driver.h"
#include "preload/journal.h"

#define FIELD(type, object, offset) (*(type const *)((object) + (offset)))

enum {
    NONE = -1,
    OBJECT_TYPE = 8,
    STRING_LENGTH = 16,
    STRING_STATE = 32,
    STRING_IS_COMPACT = 0x20,
    STRING_IS_ASCII = 0x40,
    FIRST_INTERNAL_OWNER = 3, /* frames that the interpreter pushes for itself have this owner, or a higher one */
    REFERENCE_TAGS = 7,       /* low bits that 3.14 sets in a frame's references */
};

/* Byte offsets in a 64-bit CPython, from each version's headers. */
static const struct layout {
    const char *version;
    int thread_frame, c_frame_frame; /* the thread points to its frame, or to a C frame that does */
    int frame_code, frame_previous, frame_position, frame_owner;
    int position_scale; /* bytes in a unit of the position, or 0 if it is a pointer into the code object */
    int code_bytes, code_file, code_name;
    int ascii_data, unicode_data;
} layouts[] = {
    {"3.8.", 24, NONE, 32, 24, 104, NONE, 1, NONE, 104, 112, 48, 72},
    {"3.9.", 24, NONE, 32, 24, 104, NONE, 1, NONE, 104, 112, 48, 72},
    {"3.10.", 24, NONE, 32, 24, 96, NONE, 2, NONE, 104, 112, 48, 72},
    {"3.11.", 56, 8, 32, 48, 56, 69, 0, 184, 112, 120, 48, 72},
    {"3.12.", 56, 0, 0, 8, 56, 70, 0, 192, 112, 120, 40, 56},
    {"3.13.", 72, NONE, 0, 8, 56, 70, 0, 200, 112, 120, 40, 56},
    {"3.14.", 72, NONE, 0, 8, 56, 74, 0, 208, 112, 120, 40, 56},
};

static const struct layout *layout;
static int (*is_initialized)(void);
static const char *(*this_thread)(void);
static int (*line_at)(const char *code, int offset);
static const void *code_type;

static void *find(const char *symbol)
{
    return driver_dlsym()(RTLD_DEFAULT, symbol);
}

void python_init(void)
{
    const char *(*get_version)(void) = find("Py_GetVersion");
    is_initialized = find("Py_IsInitialized");
    this_thread = find("PyGILState_GetThisThreadState");
    line_at = find("PyCode_Addr2Line");
    code_type = find("PyCode_Type");
    if (!get_version || !is_initialized || !this_thread || !line_at || !code_type)
        return;
    const char *version = get_version();
    for (size_t i = 0; i < COUNT_OF(layouts) && !strstr(version, "free-threading"); i++) {
        if (!strncmp(version, layouts[i].version, strlen(layouts[i].version)))
            layout = &layouts[i];
    }
}

/* Finalisation clears the flag before it frees the states of threads that still run. */
static const char *innermost_frame(void)
{
    const char *thread = layout && is_initialized() ? this_thread() : NULL;
    const char *frame = thread ? FIELD(char *, thread, layout->thread_frame) : NULL;
    return frame && layout->c_frame_frame != NONE ? FIELD(char *, frame, layout->c_frame_frame) : frame;
}

static intptr_t offset_in_code(const char *frame, const char *code)
{
    if (layout->position_scale)
        return FIELD(int, frame, layout->frame_position) * layout->position_scale;
    return FIELD(char *, frame, layout->frame_position) - (code + layout->code_bytes);
}

size_t python_walk(struct python_position *ret, size_t limit)
{
    size_t count = 0;
    const char *frame = innermost_frame();
    for (; frame && count < limit; frame = FIELD(char *, frame, layout->frame_previous)) {
        if (layout->frame_owner != NONE && frame[layout->frame_owner] >= FIRST_INTERNAL_OWNER)
            continue;
        const char *code = (char *)(FIELD(uintptr_t, frame, layout->frame_code) & ~(uintptr_t)REFERENCE_TAGS);
        if (!code || FIELD(void *, code, OBJECT_TYPE) != code_type)
            break;
        ret[count++] = (struct python_position){code, FIELD(char *, code, layout->code_file),
                                                FIELD(char *, code, layout->code_name), offset_in_code(frame, code)};
    }
    return count;
}

/* Python stands for a byte that is not UTF-8 in a file name by a surrogate. */
static char *put_utf8(char *out, uint32_t point)
{
    if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
        *out++ = (char)point;
        return out;
    }
    int following = 1 + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(0xff80 >> following | point >> 6 * following);
    while (following--)
        *out++ = (char)(0x80 | (point >> 6 * following & 0x3f));
    return out;
}

static uint32_t intern_string(const char *string)
{
    uint32_t state = FIELD(uint32_t, string, STRING_STATE), width = state >> 2 & 7;
    if (!(state & STRING_IS_COMPACT))
        return journal_text_locked("?");
    if (state & STRING_IS_ASCII)
        return journal_text_locked(string + layout->ascii_data);

    size_t length = FIELD(size_t, string, STRING_LENGTH);
    AUTO_FREE char *text = xcalloc(length + 1, 4);
    char *end = text;
    for (size_t i = 0; i < length; i++) {
        uint32_t point = 0;
        memcpy(&point, string + layout->unicode_data + i * width, width);
        end = put_utf8(end, point);
    }
    return journal_text_locked(text);
}

struct gmc_python_frame python_describe(const struct python_position *position)
{
    int line = line_at(position->code, position->offset);
    return (struct gmc_python_frame){intern_string(position->file), intern_string(position->function),
                                     line < 0 ? 0 : line};
}
