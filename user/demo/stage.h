/* A throw-away server and a daemon beside it, in a directory of their own. */
#pragma once

#include "server/conn.h"

struct stage {
    char directory[64];
    char control[96];
    pid_t server_pid, daemon_pid;
    struct conn *server, *daemon;
};

/* `stage` starts as zeros, and needs stage_close() whatever the result. */
int stage_start_server(struct stage *stage, const char *program, struct error *error);
int stage_start_daemon(struct stage *stage, struct error *error);
/* Runs a command of keyheat's, given as words ended by null, on the daemon, and shows it. */
int stage_run(struct stage *stage, const char *const *words, struct error *error);
/* Ends both processes and removes the directory. */
void stage_close(struct stage *stage);
