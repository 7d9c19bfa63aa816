/* A parsed command line, for the files that implement cli.h. Commands need only cli.h. */
#pragma once

#include "cli/cli.h"

#define CLI_MAX_OPTIONS 64

struct cli_given {
    const char *name; /* of the option; null for an operand */
    const char *value;
};

struct cli_args {
    const struct cli_command *command;
    struct cli_given *given;
    size_t count;
};

/* Every option that the command takes, in the order of its help. Returns how many. */
size_t cli_options(const struct cli_command *command, struct cli_option options[CLI_MAX_OPTIONS]);
/* `argv` starts after the command's name. The caller frees `args->given`, whatever the result. */
enum exit_status cli_parse(const struct cli_command *command, char *const *argv,
                           struct cli_args *args);
