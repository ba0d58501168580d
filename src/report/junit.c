/* --junit: a test case for each finding and each gap in the check, and one for the program itself. */
#include <inttypes.h>

#include "report/describe.h"
#include "report/formats.h"
#include "report/kinds.h"
#include "report/text.h"
#include "report/words.h"
#include "report/xml_build.h"

enum outcome { PASSED, FAILURE, ERROR, SKIPPED, OUTCOME_COUNT };

struct suite {
    mxml_node_t *element;
    const char *program;
    size_t tests, outcomes[OUTCOME_COUNT];
};

/* `body` is printable lines, or NULL. */
static void add_case(struct suite *suite, const char *name, enum outcome outcome, const char *message, const char *body)
{
    static const char *const elements[] = {"system-out", "failure", "error", "skipped"};
    mxml_node_t *test = xml_element(suite->element, "testcase");
    xml_attribute(test, "classname", "gmemcheck.%s", suite->program);
    xml_attribute(test, "name", "%s", name);
    suite->tests++;
    suite->outcomes[outcome]++;
    if (outcome == PASSED && !body)
        return;
    mxml_node_t *detail = xml_element(test, elements[outcome]);
    if (outcome != PASSED)
        xml_attribute(detail, "message", "%s", message);
    if (body)
        or_exit(mxmlNewOpaque(detail, body));
}

static void add_program(struct suite *suite, const struct report_ending *ending)
{
    bool failed = !ending->ignore_exit_status && (ending->signal || ending->exit_status);
    AUTO_FREE char *message = ending->signal ? xasprintf("signal %" PRIu32 " ended the program", ending->signal)
                                             : xasprintf("the program exited with %" PRIu32, ending->exit_status);
    add_case(suite, "exit status", failed ? FAILURE : PASSED, message, NULL);
}

static void add_group(struct suite *suite, const struct group *group)
{
    AUTO_FREE char *brief = describe_briefly(&group->finding);
    AUTO_FREE char *name = xasprintf("%s [%s]", brief, group->fingerprint);
    AUTO_FREE char *body = text_of_group(group);
    if (group_is_reported(group))
        add_case(suite, name, group->status == STATUS_ERROR ? FAILURE : PASSED, brief, body);
    else if (group->status == STATUS_SUPPRESSED || group->status == STATUS_BASELINE)
        add_case(suite, name, SKIPPED, STATUS_NAMES.items[group->status], NULL);
}

static void add_gaps(struct suite *suite, const struct results *results)
{
    ARRAY_EACH (unchecked, results->unchecked) {
        AUTO_FREE char *what = describe_unchecked(unchecked);
        AUTO_FREE char *name = xasprintf("unchecked: %s", what);
        add_case(suite, name, results->allow_unchecked ? SKIPPED : ERROR, what, NULL);
    }
    ARRAY_EACH (note, results->notes) {
        AUTO_FREE char *name = xasprintf("%s: %s", NOTE_NAMES.items[note->kind], note->text);
        if (note_is_failure(note))
            add_case(suite, name, ERROR, note->text, NULL);
    }
    if (results_totals(results).incomplete && suite->outcomes[ERROR] == 0)
        add_case(suite, "unchecked launches", ERROR, "the run was not fully checked", NULL);
}

char *write_junit(const struct results *results)
{
    mxml_node_t *document = xml_document();
    struct suite suite = {
        .element = xml_element(xml_element(document, "testsuites"), "testsuite"),
        .program = results->command.count ? base_name(results->command.items[0]) : "program",
    };
    add_program(&suite, &results->ending);
    ARRAY_EACH (group, results->groups)
        add_group(&suite, group);
    add_gaps(&suite, results);
    xml_attribute(suite.element, "name", "gmemcheck %s", suite.program);
    xml_attribute(suite.element, "tests", "%zu", suite.tests);
    xml_attribute(suite.element, "failures", "%zu", suite.outcomes[FAILURE]);
    xml_attribute(suite.element, "errors", "%zu", suite.outcomes[ERROR]);
    xml_attribute(suite.element, "skipped", "%zu", suite.outcomes[SKIPPED]);
    return finish_xml(document);
}
