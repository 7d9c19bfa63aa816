#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/fields.h"
#include "base/text.h"
#include "cli/cli.h"
#include "probe/points.h"
#include "probe/probe.h"
#include "server/rights.h"

enum finding {
    OK,
    WARNING,
    FAILURE,
};

struct examination {
    json_t *checks;
    size_t failures;
    bool saw_server;
};

static void __attribute__((format(printf, 4, 5)))
note(struct examination *exam, const char *check, enum finding finding, const char *format, ...)
{
    static const char *const names[] = {"ok", "warning", "failed"};
    va_list args;

    va_start(args, format);
    sds detail = must(sdscatvprintf(sdsempty(), format, args));
    va_end(args);
    /* It may quote a path or a reply. Only text that JSON cannot hold is escaped. */
    json_t *text = json_string(detail);
    if (!text) {
        sds escaped = text_append_key(sdsempty(), bytes_of(detail));

        text = json_string(escaped);
        sdsfree(escaped);
    }
    json_array_append_new(exam->checks, json_pack("{ss ss so}", "check", check, "result",
                                                  names[finding], "detail", text));
    sdsfree(detail);
    exam->failures += finding == FAILURE;
}

static void check_system(struct examination *exam)
{
    struct utsname system = {0};
    struct error error;
    struct heat_store *store = probe_check_system(&error) ? NULL : probe_store_open(&error);

    if (!store) {
        note(exam, "system", FAILURE, "%s", error.text);
        return;
    }
    probe_store_close(store);
    uname(&system);
    note(exam, "system", OK, "Linux %s on %s lets this user load the probes", system.release,
         system.machine);
}

static void check_build(struct examination *exam, pid_t pid)
{
    struct points points;
    struct error error;

    if (points_find(&points, NULL, pid, true, &error))
        note(exam, "build", FAILURE, "%s", error.text);
    else
        note(exam, "build", OK, "it has the functions to probe; attach proves that they fire");
}

static void check_rights(struct examination *exam, struct conn *conn)
{
    size_t refused = 0;

    for (const struct right *right = rights; right->name; right++) {
        if (right_is_granted(conn, right))
            continue;
        refused++;
        note(exam, "commands", right->essential ? FAILURE : WARNING,
             "%s is refused, so %s; enable it, or add %s to the user's ACL", right->name,
             right->without, right->rule);
    }
    if (conn_failure(conn))
        note(exam, "commands", FAILURE, "%s; try again", conn_failure(conn));
    else if (!refused)
        note(exam, "commands", OK, "all that keyheat uses are allowed");
}

static void check_role(struct examination *exam, struct conn *conn)
{
    struct server_info info = {0};

    info_queue(conn, NULL);
    if (!info_read(conn, &info))
        note(exam, "role", FAILURE, "%s", conn_failure(conn));
    else if (info.loading)
        note(exam, "role", WARNING, "it is loading; keyheat starts once that is done");
    else
        note(exam, "role", OK, "%s %s, %s%s", info.valkey ? "Valkey" : "Redis", info.version,
             info.replica ? "a replica: keyheat deletes nothing until it is promoted" : "a primary",
             info.cluster ? "; each Cluster node needs a keyheat of its own" : "");
    info_free(&info);
}

static void check_server(struct examination *exam, const struct target *target)
{
    bool named = target->pid || target->port || target->socket;
    struct server server;
    struct error error;
    int code = server_find(target, &server, &error);

    if (code) {
        bool only_unnamed = !named && (code == -ENOENT || code == -EEXIST);

        note(exam, "server", only_unnamed ? WARNING : FAILURE, "%s", error.text);
        return;
    }
    exam->saw_server = true;
    if (server.port)
        note(exam, "server", OK, "pid %d, port %d%s", server.pid, server.port,
             server.network ? " in its own network" : "");
    else
        note(exam, "server", OK, "pid %d, socket %s", server.pid, server.socket);
    check_build(exam, server.pid);

    struct conn *conn = conn_open(&server, &error);
    if (!conn) {
        note(exam, "connection", FAILURE, "%s", error.text);
        return;
    }
    note(exam, "connection", OK, "as user %s", target->user ? target->user : "default");
    check_rights(exam, conn);
    if (!conn_failure(conn))
        check_role(exam, conn);
    conn_close(conn);
}

static void print_for_people(const struct examination *exam)
{
    const json_t *check;
    size_t i;

    json_array_foreach (exam->checks, i, check)
        printf("%-8s %-11s %s\n", field_text(check, "result"), field_text(check, "check"),
               field_text(check, "detail"));
    if (!exam->failures)
        puts(exam->saw_server ? "keyheat can attach to this server."
                              : "keyheat can run here. No server was checked.");
    (void)fflush(stdout);
}

static enum exit_status doctor(const struct cli_args *args)
{
    struct target target;
    enum exit_status status = cli_target(args, &target);

    if (status != EXIT_DONE)
        return status;
    struct examination exam = {.checks = must(json_array())};
    check_system(&exam);
    check_server(&exam, &target);

    json_t *report = must(json_pack("{sb so}", "ok", !exam.failures, "checks", exam.checks));
    if (cli_value(args, "json"))
        cli_print_json(report);
    else
        print_for_people(&exam);
    json_decref(report);
    return exam.failures ? cli_failed("cannot work here until the failed checks pass") : EXIT_DONE;
}

static const struct cli_command command = {
    .name = "doctor",
    .position = -40,
    .summary = "Say whether this kernel, user and server will work\n"
               "Puts no probe on the server, and changes no key and no setting.",
    .example = "sudo keyheat doctor --port 6379",
    .takes = TAKES_TARGET | TAKES_JSON,
    .run = doctor,
};
CLI_COMMAND(command);
