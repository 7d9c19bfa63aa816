#include "base/turn.h"

#include <stdlib.h>

#include "base/util.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t served = PTHREAD_COND_INITIALIZER;
static unsigned long next_ticket, now_serving;
static _Thread_local bool has_turn;

void turn_take(void)
{
    pthread_mutex_lock(&mutex);
    for (unsigned long ticket = next_ticket++; ticket != now_serving;)
        pthread_cond_wait(&served, &mutex);
    pthread_mutex_unlock(&mutex);
    has_turn = true;
}

void turn_give(void)
{
    has_turn = false;
    pthread_mutex_lock(&mutex);
    now_serving++;
    pthread_mutex_unlock(&mutex);
    pthread_cond_broadcast(&served);
}

bool turn_pause(void)
{
    bool had_turn = has_turn;

    if (had_turn)
        turn_give();
    return had_turn;
}

void turn_resume(bool had_turn)
{
    if (had_turn)
        turn_take();
}

void turn_pass(void)
{
    turn_resume(turn_pause());
}

int turn_poll(struct pollfd *fds, nfds_t count, long timeout_us)
{
    struct timespec timeout = {timeout_us / 1000000, timeout_us % 1000000 * 1000};
    bool had_turn = turn_pause();
    int ready = ppoll(fds, count, timeout_us < 0 ? NULL : &timeout, NULL);

    turn_resume(had_turn);
    return ready;
}

struct job {
    const char *name;
    void (*run)(void *);
    void *arg;
};

static void *run_job(void *allocated)
{
    struct job job = *(struct job *)allocated;

    free(allocated);
    pthread_setname_np(pthread_self(), job.name);
    turn_take();
    job.run(job.arg);
    turn_give();
    return NULL;
}

int turn_spawn(pthread_t *thread, const char *name, void (*run)(void *), void *arg)
{
    struct job *job = must(malloc(sizeof(*job)));

    *job = (struct job){name, run, arg};
    int failure = pthread_create(thread, NULL, run_job, job);
    if (failure)
        free(job);
    return -failure;
}

void turn_join(pthread_t thread)
{
    bool had_turn = turn_pause();

    pthread_join(thread, NULL);
    turn_resume(had_turn);
}
