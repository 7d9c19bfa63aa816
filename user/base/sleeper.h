/* A thread that sleeps on a timer, and can be woken or stopped at once. */
#pragma once

#include "base/error.h"
#include "base/turn.h"

struct sleeper {
    pthread_t thread;
    int event;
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
