#include "probe/probe.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/turn.h"
#include "probe/audit.h"
#include "probe/calibrate.h"

/* The timer of the rings: while changes are tapped, and otherwise. */
#define PROMPT_US  2000
#define RELAXED_US 100000
#define DRAIN_STEP 1024

struct probe {
    struct probe_options options;
    struct probe_bpf *programs;
    struct board *board;
    struct points points;
    struct audit audit;
    struct ring_buffer *names, *bell;
    int budget;
    uint64_t woken_at;
    int nudge;
    pthread_t thread;
    bool running, stopping;
};

static int take_name(void *context, void *data, size_t size)
{
    struct probe *probe = context;
    const struct name_record *record = data;
    struct touch_event event = {
        .kind = record->kind,
        .db = (int)record->db,
        .name = {(const char *)(record + 1), size - sizeof(*record)},
        .name_cut = record->length > NAME_BYTES_MAX,
        .hash = record->hash,
        .now_ms = record->now_ms,
        .weight = record->weight,
        .before = record->before,
    };

    if (probe->options.on_touch)
        probe->options.on_touch(probe->options.context, &event);
    return --probe->budget > 0 ? 0 : -EAGAIN;
}

static int ignore_record(void *context, void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return 0;
}

static int drain(struct probe *probe, int budget)
{
    probe->budget = budget;
    ring_buffer__consume(probe->names);
    if (board_wake_due(probe->board, probe->woken_at)) {
        probe->woken_at = probe->board->wake_at;
        if (probe->options.on_wake)
            probe->options.on_wake(probe->options.context);
    }
    return budget - probe->budget;
}

void probe_drain(struct probe *probe)
{
    drain(probe, NAMES_RING_BYTES / sizeof(struct name_record));
}

static void run(void *context)
{
    struct probe *probe = context;
    struct bell *bell = &probe->programs->bss->bell;
    struct pollfd fds[] = {{ring_buffer__epoll_fd(probe->bell), POLLIN, 0},
                           {probe->nudge, POLLIN, 0}};

    while (!probe->stopping) {
        ring_buffer__consume(probe->bell);
        __atomic_store_n(&bell->rung, 0, __ATOMIC_SEQ_CST);
        int taken = drain(probe, DRAIN_STEP);
        bool prompt = (taken || !bell->asleep) && probe->board->tap.changes;

        bell->asleep = !taken || !prompt;
        turn_poll(fds, COUNT_OF(fds), taken == DRAIN_STEP ? 0 : prompt ? PROMPT_US : RELAXED_US);
    }
}

static int start_thread(struct probe *probe, struct error *error)
{
    probe->names =
        ring_buffer__new(bpf_map__fd(probe->programs->maps.names), take_name, probe, NULL);
    probe->bell =
        ring_buffer__new(bpf_map__fd(probe->programs->maps.bell_ring), ignore_record, NULL, NULL);
    probe->nudge = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!probe->names || !probe->bell || probe->nudge < 0)
        return fail(error, errno, "cannot open the probe's rings (%m); check the daemon's limits");

    int code = turn_spawn(&probe->thread, "probe", run, probe);
    if (code < 0)
        return fail(error, -code, "cannot start a thread; check the daemon's limits");
    probe->running = true;
    return 0;
}

static int check_server(struct conn *conn, struct server_info *info, struct error *error)
{
    info_queue(conn, NULL);
    if (!info_read(conn, info))
        return fail(error, EAGAIN, "%s",
                    conn_failure(conn) ? conn_failure(conn) : "the server is busy");
    if (info->loading)
        return fail(error, EAGAIN, "the server is loading its data");
    return 0;
}

static int start(struct probe *probe, struct conn *conn, struct error *error)
{
    struct server_info info = {0};
    int code = check_server(conn, &info, error);

    if (code == 0)
        code = points_find(&probe->points, probe->programs, probe->options.server->pid,
                           strtol(info.version, NULL, 10) >= 7, error);
    if (code == 0)
        code = calibrate(&probe->points, conn, &info, error);
    info_free(&info);
    if (code < 0 || (code = points_attach(&probe->points, POINTS_ALL, error)) < 0)
        return code;
    return start_thread(probe, error);
}

struct probe *probe_attach(const struct probe_options *options, struct conn *conn, int *code,
                           struct error *error)
{
    struct probe *probe = must(calloc(1, sizeof(*probe)));

    probe->options = *options;
    probe->programs = store_programs(options->store);
    probe->board = options->store->board;
    probe->board->clock_offset_ms = clock_offset_ms();
    probe->nudge = -1;
    *code = start(probe, conn, error);
    if (*code == 0)
        return probe;
    probe_detach(probe);
    return NULL;
}

void probe_detach(struct probe *probe)
{
    if (!probe)
        return;
    probe->stopping = true;
    if (probe->running) {
        eventfd_write(probe->nudge, 1);
        turn_join(probe->thread);
    }
    points_detach(&probe->points, POINTS_ALL);
    ring_buffer__free(probe->names);
    ring_buffer__free(probe->bell);
    if (probe->nudge >= 0)
        close(probe->nudge);
    free(probe);
}

int probe_configure(struct probe *probe, enum probe_mode mode, bool exact_writes,
                    struct error *error)
{
    (void)probe, (void)exact_writes;
    if (mode == PROBE_BATCH)
        return fail(error, ENOTSUP, "the batch probe is not available; use function or auto");
    return 0;
}

void probe_audit(struct probe *probe, const struct server_info *info)
{
    struct audit_sample sample = {
        .now_ms = clock_ms(),
        .server_lookups = info->lookups,
        .server_expired = info->expired_keys,
        .lookups = probe->board->lookups,
        .changes = probe->board->modifications,
        .dropped = probe->board->dropped,
        .accesses = probe->board->accesses,
        .upheavals = probe->board->upheavals,
    };

    audit_add(&probe->audit, &sample);
}

struct probe_status probe_status(const struct probe *probe)
{
    return (struct probe_status){
        .name = "function",
        .doubt = audit_words(probe->audit.doubt),
        .seen_share = 1 - probe->audit.unseen_share,
        .map_bytes = NAMES_RING_BYTES,
    };
}
