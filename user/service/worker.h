/* A thread with a connection of its own, for a service that works on the server step by step. */
#pragma once

#include <pthread.h>

#include "daemon/daemon.h"

#define WORKER_IDLE (-1L)

/* Starts as zeros, but for the first five fields. */
struct worker {
    struct daemon *daemon;
    const char *name;
    void *context;
    /* Returns the microseconds until it should run again, or WORKER_IDLE: when woken. May wait. */
    long (*step)(void *context);
    /* The connection failed, and whatever was asked on it is lost. */
    void (*interrupted)(void *context);

    struct conn *conn;
    pthread_t thread;
    int bell;
    bool running, woken, complained;
};

/* Does nothing if it is running already. */
int worker_start(struct worker *worker, struct error *error);
/* The daemon must be stopping. */
void worker_stop(struct worker *worker);
void worker_wake(struct worker *worker);
/* For a step: the connection, or null while the server cannot be worked on. May wait. */
struct conn *worker_conn(struct worker *worker);
void worker_hang_up(struct worker *worker);
