/* --sarif: SARIF 2.1.0. */
#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "report/describe.h"
#include "report/formats.h"
#include "report/json_build.h"
#include "report/kinds.h"
#include "report/stacks.h"
#include "report/words.h"

#define SCHEMA "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

/* Code scanning services make an absolute URI relative to the checkout, so it must not hold ".." or a link. */
static json_object *artifact(const char *path, const char *suffix)
{
    AUTO_FREE char *real = realpath(path, NULL);
    path = real ? real : path;
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fputs(*path == '/' ? "file://" : "", out);
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        fprintf(out, (*at < 0x80 && isalnum(*at)) || strchr("/-._~", *at) ? "%c" : "%%%02X", *at);
    fputs(suffix, out);
    AUTO_FREE char *uri = buffer_close(&buffer);
    json_object *object = new_object();
    put_text(object, "uri", uri);
    return object;
}

/* In a SARIF message, [text](target) is a link and {0} a placeholder. */
static json_object *message(const char *text)
{
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    for (const char *at = text; *at; at++) {
        fputc(*at, out);
        if (*at == '{' || *at == '}')
            fputc(*at, out);
        else if (at[0] == ']' && at[1] == '(')
            fputc(' ', out);
    }
    AUTO_FREE char *escaped = buffer_close(&buffer);
    json_object *object = new_object();
    put(object, "text", json_object_new_string(escaped));
    return object;
}

static json_object *line_message(const char *text)
{
    AUTO_FREE char *safe = printable(text);
    return message(safe);
}

static json_object *location(const struct finding_frame *frame)
{
    json_object *object = new_object();
    const char *path = frame->file ? frame->file : frame->module;
    if (path) {
        json_object *physical = put(object, "physicalLocation", new_object());
        put(physical, "artifactLocation", artifact(path, ""));
        if (frame->file && frame->line)
            put_number(put(physical, "region", new_object()), "startLine", frame->line);
    }
    if (frame->function) {
        json_object *logical = append(put(object, "logicalLocations", new_array()), new_object());
        put_text(logical, "fullyQualifiedName", frame->function);
        put_text(logical, "kind", "function");
    }
    return object;
}

/* A result needs a file to be shown at all: failing the faulting line, the launch's, or else the program. */
static json_object *main_location(const struct results *results, const struct finding *finding)
{
    const struct finding_frame *blamed = blamed_frame(finding);
    struct finding_stack host = user_part(&finding->host, finding->kernel);
    const struct finding_frame *launch = best_frame(&host);
    if (launch && launch->file && (!blamed || !blamed->file || strcmp(blamed->file, "PTX") == 0))
        return location(launch);
    struct finding_frame frame = blamed ? *blamed : (struct finding_frame){.function = finding->kernel};
    if (!frame.module)
        frame.module = results->command.count ? results->command.items[0] : "unknown";
    return location(&frame);
}

static void add_stack(json_object *stacks, const char *name, struct finding_stack stack)
{
    if (stack.count == 0)
        return;
    json_object *object = append(stacks, new_object());
    put(object, "message", message(name));
    json_object *frames = put(object, "frames", new_array());
    for (size_t i = 0; i < stack.count; i++)
        put(append(frames, new_object()), "location", location(&stack.frames[i]));
}

static void put_line(FILE *out, const char *before, const char *text)
{
    AUTO_FREE char *safe = printable(text);
    fprintf(out, "%s%s", before, safe);
}

static json_object *finding_message(const struct group *group)
{
    struct description description = describe(&group->finding, group->status == STATUS_WARNING);
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    put_line(out, "", description.title);
    ARRAY_EACH (fact, description.facts)
        put_line(out, islower((unsigned char)**fact) ? " " : ".\n", *fact);
    fputs(description.facts.count ? "." : "", out);
    ARRAY_EACH (advice, description.advice)
        put_line(out, "\n", *advice);
    description_deinit(&description);
    AUTO_FREE char *text = buffer_close(&buffer);
    return message(text);
}

static json_object *result(const struct results *results, const struct group *group)
{
    const struct finding *finding = &group->finding;
    json_object *object = new_object();
    put_text(object, "ruleId", finding_kind_name(finding->kind));
    put_number(object, "ruleIndex", finding->kind);
    put_text(object, "level", group->status == STATUS_BASELINE ? "note" : STATUS_NAMES.items[group->status]);
    put(object, "message", finding_message(group));
    append(put(object, "locations", new_array()), main_location(results, finding));
    put_text(put(object, "partialFingerprints", new_object()), "gmemcheck/v1", group->fingerprint);
    put_number(object, "occurrenceCount", finding->counts.total ? finding->counts.total : 1);
    json_object *stacks = put(object, "stacks", new_array());
    add_stack(stacks, "Device", finding->device);
    add_stack(stacks, has_launch_stack(finding) ? "Launch" : "Call", user_part(&finding->host, finding->kernel));
    add_stack(stacks, "Allocation", user_part(&finding->block.allocated, NULL));
    add_stack(stacks, "Free", user_part(&finding->block.freed, NULL));
    return object;
}

static json_object *driver(void)
{
    json_object *object = new_object();
    put_text(object, "name", "gmemcheck");
    put_text(object, "version", GMEMCHECK_VERSION);
    json_object *rules = put(object, "rules", new_array());
    for (enum finding_kind kind = 0; kind < FINDING_KIND_COUNT; kind++) {
        json_object *rule = append(rules, new_object());
        AUTO_FREE char *text = xasprintf("CUDA: %s", kind_words(kind));
        put_text(rule, "id", finding_kind_name(kind));
        put(rule, "shortDescription", message(text));
    }
    return object;
}

static void notify(json_object *notifications, const char *level, const char *text)
{
    json_object *object = append(notifications, new_object());
    put_text(object, "level", level);
    put(object, "message", line_message(text));
}

static json_object *invocation(const struct results *results)
{
    json_object *object = new_object();
    put(object, "executionSuccessful", json_object_new_boolean(results_are_complete(results)));
    AUTO_FREE char *folder = getcwd(NULL, 0);
    if (folder)
        put(object, "workingDirectory", artifact(folder, folder[1] ? "/" : ""));
    json_object *notifications = put(object, "toolExecutionNotifications", new_array());
    ARRAY_EACH (note, results->notes) {
        const char *level = note->kind == REPORT_WARNING ? "warning" : "note";
        notify(notifications, note_is_failure(note) ? "error" : level, note->text);
    }
    ARRAY_EACH (unchecked, results->unchecked) {
        AUTO_FREE char *what = describe_unchecked(unchecked);
        AUTO_FREE char *text = xasprintf("Unchecked: %s", what);
        notify(notifications, results->allow_unchecked ? "warning" : "error", text);
    }
    return object;
}

char *write_sarif(const struct results *results)
{
    json_object *root = new_object();
    put_text(root, "$schema", SCHEMA);
    put_text(root, "version", "2.1.0");
    json_object *run = append(put(root, "runs", new_array()), new_object());
    put(put(run, "tool", new_object()), "driver", driver());
    append(put(run, "invocations", new_array()), invocation(results));
    json_object *list = put(run, "results", new_array());
    ARRAY_EACH (group, results->groups) {
        if (group_is_reported(group) || group->status == STATUS_BASELINE)
            append(list, result(results, group));
    }
    return finish_json(root);
}
