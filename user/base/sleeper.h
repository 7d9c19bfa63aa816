/* A thread that sleeps between its jobs, and can be woken or stopped at once. */
#pragma once

#include "base/error.h"
#include "base/turn.h"

#define SLEEP_UNTIL_WOKEN (-1L)

/* Starts as zeros. Use it with the turn only. */
struct sleeper {
    pthread_t thread;
    int event; /* readable once it is woken */
    bool running, woken;
    bool stopping; /* `run` returns when this is set */
};

int sleeper_start(struct sleeper *sleeper, const char *name, void (*run)(void *), void *context,
                  struct error *error);
/* Waits for its end. Does nothing to one that never started. */
void sleeper_stop(struct sleeper *sleeper);

void sleeper_wake(struct sleeper *sleeper);
/* For the sleeper itself. Also ends when `fd`, unless it is negative, can be read, and says so. */
bool sleeper_wait(struct sleeper *sleeper, int fd, long timeout_us);
