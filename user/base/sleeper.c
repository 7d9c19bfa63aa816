#include "base/sleeper.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

int sleeper_start(struct sleeper *sleeper, const char *name, void (*run)(void *), void *context,
                  struct error *error)
{
    sleeper->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    int code = sleeper->event < 0 ? -errno : turn_spawn(&sleeper->thread, name, run, context);

    sleeper->running = code == 0;
    if (sleeper->running)
        return 0;
    if (sleeper->event >= 0)
        close(sleeper->event);
    return fail(error, -code, "cannot start the %s thread (%s); raise the daemon's limits", name,
                strerror(-code));
}

void sleeper_stop(struct sleeper *sleeper)
{
    if (!sleeper->running)
        return;
    sleeper->stopping = true;
    sleeper_wake(sleeper);
    turn_join(sleeper->thread);
    sleeper->running = false;
    close(sleeper->event);
}

void sleeper_wake(struct sleeper *sleeper)
{
    if (sleeper->running && !sleeper->woken) {
        sleeper->woken = true;
        eventfd_write(sleeper->event, 1);
    }
}

bool sleeper_wait(struct sleeper *sleeper, int fd, long timeout_us)
{
    struct pollfd fds[] = {{sleeper->event, POLLIN, 0}, {fd, POLLIN, 0}};
    eventfd_t count;

    turn_poll(fds, COUNT_OF(fds), timeout_us);
    if (sleeper->woken)
        eventfd_read(sleeper->event, &count);
    sleeper->woken = false;
    return fds[1].revents;
}
