/* Whatever the reader accepts, every writer must be able to render, and the reader to read back. */
#include <string.h>

#include "report/baseline.h"
#include "report/formats.h"
#include "report/text.h"

static void render(const struct results *results)
{
    char *(*const writers[])(const struct results *) = {write_sarif, write_junit, write_xml, write_suppressions};
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        free(writers[i](results));

    struct text_writer writer;
    struct baseline baseline = {0};
    text_init(&writer, &(struct report_text_options){0});
    baseline_init(&baseline, results);
    ARRAY_EACH (group, results->groups) {
        text_group(&writer, group);
        baseline_covers(&baseline, group);
    }
    text_summary(&writer, results);
    baseline_deinit(&baseline);

    AUTO_FREE char *json = write_json(results);
    struct results again = {0};
    if (parse_saved_run(json, &again))
        abort();
    results_deinit(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = or_exit(strndup((const char *)data, size));
    struct results results = {0};
    struct error *err = parse_saved_run(text, &results);
    if (!err)
        render(&results);
    error_destroy(err);
    results_deinit(&results);
    return 0;
}
