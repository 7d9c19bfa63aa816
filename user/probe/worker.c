#include "probe/worker.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

int worker_start(struct worker *worker, const char *name, void (*run)(void *), void *context,
                 struct error *error)
{
    worker->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    int code = worker->event < 0 ? -errno : turn_spawn(&worker->thread, name, run, context);

    worker->running = code == 0;
    if (worker->running)
        return 0;
    if (worker->event >= 0)
        close(worker->event);
    return fail(error, -code, "cannot start a thread (%s); raise the daemon's limits",
                strerror(-code));
}

void worker_stop(struct worker *worker)
{
    if (!worker->running)
        return;
    worker->stopping = true;
    worker_wake(worker);
    turn_join(worker->thread);
    worker->running = false;
    close(worker->event);
}

void worker_wake(struct worker *worker)
{
    if (worker->running && !worker->woken)
        eventfd_write(worker->event, 1);
    worker->woken = true;
}

bool worker_wait(struct worker *worker, int fd, long timeout_us)
{
    struct pollfd fds[] = {{worker->event, POLLIN, 0}, {fd, POLLIN, 0}};
    eventfd_t count;

    turn_poll(fds, COUNT_OF(fds), timeout_us);
    if (worker->woken)
        eventfd_read(worker->event, &count);
    worker->woken = false;
    return fds[1].revents;
}
