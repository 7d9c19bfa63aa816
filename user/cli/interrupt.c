#include <signal.h>

#include "cli/cli.h"

static volatile sig_atomic_t caught;

static void note(int number)
{
    caught = number;
}

void cli_catch_interrupts(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};

    for (size_t i = 0; i < COUNT_OF(signals); i++)
        signal(signals[i], note);
}

bool cli_interrupted(void)
{
    return caught;
}
