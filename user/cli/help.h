/* The table of commands, and the help that is printed from it. */
#pragma once

#include <stdio.h>

#include "cli/cli.h"

/* Null if there is none. */
const struct cli_command *cli_find_command(const char *name);
void help_overview(FILE *out);
void help_command(const struct cli_command *command);
