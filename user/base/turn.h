/*
 * The daemon's threads take turns: only the one that has the turn touches shared state, and it
 * gives the turn up around everything that waits. So each job is plain sequential code, and no
 * job can hold up another by waiting. The price: after any wait, shared state may have changed,
 * and pointers to slots, settings or rules from before it are stale.
 */
#pragma once

#include <poll.h>
#include <pthread.h>
#include <stdbool.h>

/* Threads get the turn in the order in which they asked. */
void turn_take(void);
void turn_give(void);

/* Around a wait. In a thread that does not have the turn, both do nothing. */
bool turn_pause(void);
void turn_resume(bool had_turn);

/* Lets every thread that is waiting for the turn go first. */
void turn_pass(void);

/* poll() without the turn. With no descriptors it is a sleep. */
int turn_poll(struct pollfd *fds, nfds_t count, long timeout_us);

/* Starts a thread that has the turn while `run` runs. Returns 0 or a negative errno. */
int turn_spawn(pthread_t *thread, const char *name, void (*run)(void *), void *arg);
void turn_join(pthread_t thread);
