/* Prints what the symbolizers say, one line for each request on standard input, for comparison with other tools.
 *
 *   symbolize host FILE       ADDRESS
 *   symbolize place CUBIN     FUNCTION OFFSET
 *   symbolize stack CUBIN     FUNCTION OFFSET KERNEL CODE_ADDRESS, 256 registers, STACK_WORDS and that many words */
#include "../image/support.h"

#include "symbols/device.h"
#include "symbols/host.h"

static char *next_word(void)
{
    static char word[1024];
    return scanf("%1023s", word) == 1 ? word : NULL;
}

static uint64_t next_number(void)
{
    const char *word = next_word();
    assert_non_null(word);
    return strtoull(word, NULL, 0);
}

static void print_frames(source_frames *frames)
{
    ARRAY_EACH (frame, *frames)
        printf("%s|%s|%u|%lu|%d\t", frame->symbol ? frame->symbol : "", frame->file ? frame->file : "", frame->line,
               frame->offset, frame->inlined);
    putchar('\n');
    source_frames_deinit(frames);
}

static void serve_host(const char *path)
{
    struct host_symbols *symbols = host_symbols_create();
    source_frames frames = {0};
    for (const char *word; (word = next_word()); print_frames(&frames))
        host_symbols_locate(symbols, path, strtoull(word, NULL, 0), &frames);
    host_symbols_destroy(symbols);
}

static void read_snapshot(const struct cubin *cubin, struct gmc_fault *fault)
{
    fault->flags = GMC_FAULT_HAS_REGISTERS;
    fault->kernel = function_index(cubin, next_word());
    fault->code_address = next_number();
    for (size_t i = 0; i < COUNT_OF(fault->registers); i++)
        fault->registers[i] = next_number();
    fault->stack_words = next_number();
    assert_in_range(fault->stack_words, 0, GMC_FAULT_STACK_WORDS);
    for (size_t i = 0; i < fault->stack_words; i++)
        fault->stack[i] = next_number();
}

static void serve_device(const char *path, bool stacks)
{
    AUTO_CUBIN struct cubin *cubin = load_cubin(path);
    struct device_symbols *symbols = device_symbols_create(cubin);
    source_frames frames = {0};
    for (const char *word; (word = next_word()); print_frames(&frames)) {
        struct gmc_fault fault = {.function = function_index(cubin, word)};
        fault.offset = next_number();
        if (stacks) {
            read_snapshot(cubin, &fault);
            device_symbols_backtrace(symbols, &fault, &frames);
        } else {
            device_symbols_locate(symbols, fault.function, fault.offset, &frames);
        }
    }
    device_symbols_destroy(symbols);
}

int main(int count, char **words)
{
    assert_int_equal(count, 3);
    if (!strcmp(words[1], "host"))
        serve_host(words[2]);
    else
        serve_device(words[2], !strcmp(words[1], "stack"));
    return 0;
}
