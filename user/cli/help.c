#include "cli/help.h"

#include <stdlib.h>

#include "cli/args.h"

REGISTRY_DECLARE(cli_commands, struct cli_command);

const struct cli_command *cli_find_command(const char *name)
{
    REGISTRY_FOREACH (cli_commands, command)
        if (!strcmp((*command)->name, name))
            return *command;
    return NULL;
}

static int by_position(const void *left, const void *right)
{
    const struct cli_command *a = *(const struct cli_command *const *)left;
    const struct cli_command *b = *(const struct cli_command *const *)right;

    return a->position != b->position ? a->position - b->position : strcmp(a->name, b->name);
}

static void print_commands(FILE *out)
{
    size_t count = (size_t)(__stop_cli_commands - __start_cli_commands);
    const struct cli_command **sorted = must(calloc(count, sizeof(*sorted)));

    memcpy(sorted, __start_cli_commands, count * sizeof(*sorted));
    qsort(sorted, count, sizeof(*sorted), by_position);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "  %-10s%.*s\n", sorted[i]->name, (int)strcspn(sorted[i]->summary, "\n"),
                sorted[i]->summary);
    free(sorted);
}

void help_overview(FILE *out)
{
    fputs("Usage: keyheat COMMAND [OPTION]...\n\n"
          "Measures how hot each key of a running Redis or Valkey is, and evicts by it.\n\n"
          "Commands:\n",
          out);
    print_commands(out);
    fputs("\nExample:\n"
          "  sudo keyheat attach --port 6379 --maxmemory 1gb --maxmemory-policy allkeys-heat\n\n"
          "`keyheat COMMAND --help` tells more, and `keyheat --version` gives the version.\n",
          out);
}

static void print_option(const struct cli_option *option)
{
    enum {
        HELP_COLUMN = 32
    };
    int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

    width += printf("--%s %s", option->name, option->value ?: "");
    printf("%*s%s\n", MAX(HELP_COLUMN - width, 2), "", option->help);
}

void help_command(const struct cli_command *command)
{
    struct cli_option options[CLI_MAX_OPTIONS];
    size_t count = cli_options(command, options);

    printf("Usage: keyheat %s [OPTION]...%s%s\n\n%s\n\nOptions:\n", command->name,
           command->operands ? " " : "", command->operands ?: "", command->summary);
    for (size_t i = 0; i < count; i++) {
        if (i && !strcmp(options[i - 1].name, "help"))
            puts("\nSettings:");
        print_option(&options[i]);
    }
    puts("\nExample:");
    for (const char *line = command->example; *line;) {
        line += strspn(line, " ");
        size_t len = strcspn(line, "\n");

        printf("  %.*s\n", (int)len, line);
        line += len + (line[len] == '\n');
    }
}
