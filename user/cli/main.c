#include <stdlib.h>

#include "cli/args.h"
#include "cli/help.h"

static enum exit_status run(const char *name, char *const *argv, bool help)
{
    const struct cli_command *command = cli_find_command(name);
    struct cli_args args;

    if (!command) {
        cli_failed("%s '%.*s'; see `keyheat --help`",
                   *name == '-' ? "a command must come before" : "unknown command",
                   (int)strcspn(name, "="), name);
        return EXIT_USAGE;
    }
    enum exit_status status = cli_parse(command, argv, &args);
    if (status == EXIT_DONE && (help || cli_value(&args, "help")))
        help_command(command);
    else if (status == EXIT_DONE)
        status = command->run(&args);
    free(args.given);
    return status;
}

static enum exit_status dispatch(char *const *argv)
{
    if (!argv[0]) {
        help_overview(stderr);
        return EXIT_USAGE;
    }
    if (!strcmp(argv[0], "--version") || !strcmp(argv[0], "-v")) {
        puts("keyheat " KEYHEAT_VERSION);
        return EXIT_DONE;
    }
    if (strcmp(argv[0], "--help") != 0 && strcmp(argv[0], "-h") != 0 &&
        strcmp(argv[0], "help") != 0)
        return run(argv[0], argv + 1, false);
    if (argv[1])
        return run(argv[1], argv + 2, true);
    help_overview(stdout);
    return EXIT_DONE;
}

int main(int argc, char **argv)
{
    enum exit_status status = dispatch(argv + (argc > 0));

    if (status == EXIT_DONE && (fflush(stdout) || ferror(stdout)))
        status = cli_failed("can't write the result: %m");
    return (int)status;
}
