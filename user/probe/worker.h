/* A thread that sleeps on a timer, and can be woken or stopped at once. */
#pragma once

#include "base/error.h"
#include "base/turn.h"

struct worker {
    pthread_t thread;
    int event;
    bool running, woken;
    bool stopping; /* `run` returns when this is set */
};

int worker_start(struct worker *worker, const char *name, void (*run)(void *), void *context,
                 struct error *error);
/* Waits for its end. Does nothing to one that never started. */
void worker_stop(struct worker *worker);

void worker_wake(struct worker *worker);
/* For the worker itself. Also ends when `fd`, unless it is negative, can be read, and says so. */
bool worker_wait(struct worker *worker, int fd, long timeout_us);
