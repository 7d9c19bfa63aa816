#include "service/worker.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/turn.h"

#define RETRY_US 200000

static void complain(struct worker *worker, const char *cause)
{
    /* A server that has gone is reported by the daemon itself. */
    if (!worker->complained && !worker->daemon->stopping &&
        server_is_running(&worker->daemon->server))
        log_line("%s: %s; trying again", worker->name, cause);
    worker->complained = true;
}

struct conn *worker_conn(struct worker *worker)
{
    struct daemon *daemon = worker->daemon;
    struct error error;

    if (!worker->conn && daemon->probe && !daemon->info.loading) {
        worker->conn = conn_open(&daemon->server, &error);
        if (!worker->conn)
            complain(worker, error.text);
    }
    return daemon->probe && !daemon->info.loading ? worker->conn : NULL;
}

void worker_hang_up(struct worker *worker)
{
    if (worker->conn)
        conn_close(worker->conn);
    worker->conn = NULL;
}

static void run(void *context)
{
    struct worker *worker = context;
    struct pollfd bell = {worker->bell, POLLIN, 0};
    eventfd_t rings;

    while (!worker->daemon->stopping) {
        long wait_us = worker->step(worker->context);

        if (worker->conn && conn_failure(worker->conn)) {
            complain(worker, conn_failure(worker->conn));
            worker_hang_up(worker);
            worker->interrupted(worker->context);
            turn_poll(NULL, 0, RETRY_US);
        } else if (turn_poll(&bell, 1, wait_us) > 0) {
            eventfd_read(worker->bell, &rings);
            worker->woken = false;
        }
    }
    worker_hang_up(worker);
}

int worker_start(struct worker *worker, struct error *error)
{
    if (worker->running)
        return 0;
    worker->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    int code = worker->bell < 0 ? -errno : turn_spawn(&worker->thread, worker->name, run, worker);

    worker->running = code == 0;
    if (worker->running)
        return 0;
    if (worker->bell >= 0)
        close(worker->bell);
    return fail(error, -code, "cannot start the %s thread: %s; check the daemon's limits",
                worker->name, strerror(-code));
}

void worker_stop(struct worker *worker)
{
    if (!worker->running)
        return;
    worker_wake(worker);
    turn_join(worker->thread);
    close(worker->bell);
    worker->running = false;
}

void worker_wake(struct worker *worker)
{
    if (worker->running && !worker->woken) {
        worker->woken = true;
        eventfd_write(worker->bell, 1);
    }
}
