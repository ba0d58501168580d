/* A sound core dump with some bytes changed. Each three bytes of input are a distance back from its end, and a value.
 */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../cli/core_writer.h"
#include "base/memory.h"
#include "symbols/core_dump.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { TABLE_BYTES = 2048 }; /* all but the code is within this of the end */
    size_t length = 0;
    AUTO_FREE uint8_t *bytes = core_write("parameters", 10, 0x40, &length);
    for (size_t i = 0; i + 3 <= size; i += 3)
        bytes[length - 1 - (data[i] << 8 | data[i + 1]) % TABLE_BYTES] = data[i + 2];
    int fd = memfd_create("core", 0);
    if (write(fd, bytes, length) != (ssize_t)length)
        abort();
    struct core_dump dump;
    bool found = core_dump_read(fd, &dump);
    assert(size >= 3 || (found && dump.offset == 0x40 && dump.thread[0] == 37));
    assert(!found || dump.param_size <= length);
    (void)found;
    core_dump_deinit(&dump);
    close(fd);
    return 0;
}
