/* A build tool: writes the manual page, the bash completion or docs/options.md from the table of options. */
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "cli/help.h"
#include "cli/option_table.h"

static void print_escaped(const char *text, const char *special)
{
    for (; *text; text++)
        printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
}

static void print_roff(const char *request, const char *text)
{
    printf("%s\\&", request);
    print_escaped(text, "-");
    (void)putchar('\n');
}

static void print_manual(void)
{
    printf(".TH GMEMCHECK 1 \"\" \"gmemcheck " GMEMCHECK_VERSION "\"\n.ad l\n.nh\n"
           ".SH NAME\ngmemcheck \\- find memory errors in CUDA programs\n.SH SYNOPSIS\n");
    for (const char *const *usage = help_usages; *usage; usage++)
        print_roff(usage == help_usages ? "" : ".br\n", *usage);
    print_roff(".SH DESCRIPTION\n", help_summary);
    print_roff(".SH OPTIONS\n", help_syntax);
    OPTION_EACH (spec) {
        if (spec->kind == OPTION_GROUP) {
            print_roff(".SS ", spec->help);
            continue;
        }
        AUTO_FREE char *synopsis = option_synopsis(spec);
        AUTO_FREE char *description = option_description(spec);
        print_roff(".TP\n.B ", synopsis);
        print_roff("", description);
    }
    printf(".SH PROCESSES\n");
    for (const struct help_row *row = help_processes; row->term; row++) {
        print_roff(".TP\n.B ", row->term);
        print_roff("", row->text);
    }
    printf(".SH EXIT STATUS\nThe first that applies:\n");
    for (const struct help_row *row = help_statuses; row->term; row++)
        printf(".TP\n.B %s\n%s\n", row->term, row->text);
}

static void print_markdown_row(const char *term, const char *text)
{
    printf("| `");
    print_escaped(term, "|");
    printf("` | ");
    print_escaped(text, "|<*");
    printf(" |\n");
}

static void print_markdown(void)
{
    printf("<!-- Written from src/cli/options.def by the build target options_page. -->\n\n# Options\n\n");
    for (const char *const *usage = help_usages; *usage; usage++)
        printf("    %s\n", *usage);
    printf("\n%s\n", help_syntax);
    OPTION_EACH (spec) {
        if (spec->kind == OPTION_GROUP) {
            printf("\n## %s\n\n| Option | Meaning |\n|---|---|\n", spec->help);
            continue;
        }
        AUTO_FREE char *synopsis = option_synopsis(spec);
        AUTO_FREE char *description = option_description(spec);
        print_markdown_row(synopsis, description);
    }
    printf("\n## Processes\n\n| Topic | Behaviour |\n|---|---|\n");
    for (const struct help_row *row = help_processes; row->term; row++)
        printf("| %s | %s |\n", row->term, row->text);
    printf("\n## Exit status\n\nThe first that applies:\n\n| Status | Meaning |\n|---|---|\n");
    for (const struct help_row *row = help_statuses; row->term; row++)
        print_markdown_row(row->term, row->text);
}

/* A case of the completion's table: what the option takes, as words with bars between them, FILE or TEXT. */
static void print_completion_case(const struct option_spec *spec)
{
    const struct option_spec *meant = spec->kind == OPTION_ALIAS ? option_named(spec->value) : spec;
    if (!spec->flag || meant->kind == OPTION_SWITCH)
        return;
    const char *takes = meant->kind == OPTION_PATH || meant->kind == OPTION_PATHS ? "FILE" : "TEXT";
    if (meant->kind == OPTION_CHOICE || meant->kind == OPTION_BOOLEAN)
        takes = option_value_name(meant);
    printf("    --%s", spec->flag);
    if (spec->letter)
        printf(" | -%c", spec->letter);
    printf(") echo '%s' ;;\n", takes);
}

static const char COMPLETION[] = "_gmemcheck() {\n"
                                 "    local word=${COMP_WORDS[COMP_CWORD]} at=1 takes=\n"
                                 "    COMPREPLY=()\n"
                                 "    while ((at < COMP_CWORD)) && [[ ${COMP_WORDS[at]} == -* ]]; do\n"
                                 "        takes=$(_gmemcheck_takes \"${COMP_WORDS[at]}\")\n"
                                 "        [[ ${COMP_WORDS[++at]} == = ]] && ((++at))\n"
                                 "        [[ $takes ]] && ((at < COMP_CWORD)) && ((++at)) && takes=\n"
                                 "    done\n"
                                 "    if [[ $takes == *'|'* ]]; then\n"
                                 "        mapfile -t COMPREPLY < <(compgen -W \"${takes//|/ }\" -- \"${word#=}\")\n"
                                 "    elif [[ $takes ]] || ((at < COMP_CWORD)); then\n"
                                 "        return\n"
                                 "    elif [[ $word == -* ]]; then\n"
                                 "        mapfile -t COMPREPLY < <(compgen -W \"$_gmemcheck_flags\" -- \"$word\")\n"
                                 "    elif [[ $word != */* ]]; then\n"
                                 "        mapfile -t COMPREPLY < <(compgen -c -- \"$word\")\n"
                                 "    fi\n"
                                 "}\n\n"
                                 "complete -o default -F _gmemcheck gmemcheck\n";

static void print_completion(void)
{
    printf("# bash completion for gmemcheck\n\n_gmemcheck_flags='");
    OPTION_EACH (spec)
        if (spec->flag)
            printf("\n    --%s", spec->flag);
    printf("'\n\n_gmemcheck_takes() {\n    case $1 in\n");
    OPTION_EACH (spec)
        print_completion_case(spec);
    printf("    esac\n}\n\n%s", COMPLETION);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*print)(void);
    } FORMATS[] = {{"manual", print_manual}, {"completion", print_completion}, {"markdown", print_markdown}};
    for (size_t i = 0; argc == 3 && i < COUNT_OF(FORMATS); i++) {
        if (strcmp(argv[1], FORMATS[i].name) != 0)
            continue;
        if (freopen(argv[2], "w", stdout)) {
            FORMATS[i].print();
            if (fflush(stdout) == 0 && !ferror(stdout))
                return 0;
        }
        perror(argv[2]);
        return 1;
    }
    (void)fputs("usage: options_reference manual|completion|markdown FILE\n", stderr);
    return 1;
}
