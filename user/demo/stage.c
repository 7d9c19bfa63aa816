#include "demo/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

#define START_MS  30000
#define MAX_WORDS 16

/* What a shell's child exits with when there is no such program. */
#define EXIT_NOT_FOUND 127

static const char *in_directory(const struct stage *stage, const char *name, char path[96])
{
    snprintf(path, 96, "%s/%s", stage->directory, name);
    return path;
}

/* With a `log` the child runs in the background, where Ctrl-C does not reach it. */
static pid_t spawn(const struct stage *stage, const char *program, const char *const *argv,
                   const char *log)
{
    fflush(stdout);
    pid_t pid = fork();

    if (pid)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("KEYHEAT_RUN_DIR", stage->directory, 1);
    unsetenv("REDISCLI_AUTH");
    if (log) {
        int fd = open(log, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

        setpgid(0, 0);
        dup2(fd, STDOUT_FILENO);
        dup2(fd, STDERR_FILENO);
    }
    execvp(program, (char *const *)argv);
    _exit(EXIT_NOT_FOUND);
}

static pid_t spawn_keyheat(const struct stage *stage, const char *const *argv, const char *log)
{
    char self[PATH_MAX];

    return spawn(stage, realpath("/proc/self/exe", self) ?: "/proc/self/exe", argv, log);
}

static int fail_with_last_line(const char *log, const char *name, struct error *error)
{
    FILE *file = fopen(log, "re");
    char last[sizeof(error->text)] = "it wrote nothing";

    while (file && fgets(last, sizeof(last), file))
        last[strcspn(last, "\n")] = '\0';
    if (file)
        fclose(file);
    return fail(error, EIO, "%s did not start: %s", name, last);
}

static int await_socket(pid_t *pid, const char *name, const char *socket, const char *log,
                        struct conn **conn, struct error *error)
{
    int status = 0;

    if (*pid < 0)
        return fail(error, errno, "cannot start %s: %m", name);
    for (uint64_t deadline_ms = clock_ms() + START_MS; clock_ms() < deadline_ms; usleep(10000)) {
        if (waitpid(*pid, &status, WNOHANG)) {
            *pid = 0;
            if (WEXITSTATUS(status) == EXIT_NOT_FOUND)
                return fail(error, ENOENT, "cannot run %s; install it, or name one with --server",
                            name);
            break;
        }
        *conn = conn_open_unix(socket, error);
        if (*conn)
            return 0;
    }
    return fail_with_last_line(log, name, error);
}

int stage_start_server(struct stage *stage, const char *program, struct error *error)
{
    char directory[] = "/tmp/keyheat-demo-XXXXXX";
    char socket[96];
    char log[96];

    if (!mkdtemp(directory))
        return fail(error, errno, "cannot make a directory in /tmp: %m");
    memcpy(stage->directory, directory, sizeof(directory));

    const char *const argv[] = {
        program,  "--port", "0",     "--unixsocket", in_directory(stage, "server", socket),
        "--save", "",       "--dir", directory,      NULL};
    stage->server_pid = spawn(stage, program, argv, in_directory(stage, "server.log", log));
    return await_socket(&stage->server_pid, program, socket, log, &stage->server, error);
}

int stage_start_daemon(struct stage *stage, struct error *error)
{
    char pid[16];
    char log[96];
    const char *const argv[] = {"keyheat",   "attach",
                                "--pid",     pid,
                                "--control", in_directory(stage, "control.sock", stage->control),
                                NULL};

    snprintf(pid, sizeof(pid), "%d", stage->server_pid);
    printf("\n$ keyheat attach --pid %s &\n", pid);
    stage->daemon_pid = spawn_keyheat(stage, argv, in_directory(stage, "keyheat.log", log));
    return await_socket(&stage->daemon_pid, "the daemon", stage->control, log, &stage->daemon,
                        error);
}

int stage_run(struct stage *stage, const char *const *words, struct error *error)
{
    const char *argv[MAX_WORDS + 2] = {"keyheat"};
    int status = 0;

    printf("\n$ keyheat");
    for (size_t i = 0; i < MAX_WORDS && words[i]; i++) {
        argv[i + 1] = words[i];
        printf(strpbrk(words[i], "* ") ? " '%s'" : " %s", words[i]);
    }
    putchar('\n');

    pid_t pid = spawn_keyheat(stage, argv, NULL);
    if (pid < 0 || waitpid(pid, &status, 0) < 0 || status)
        return fail(error, EIO, "the demo stops, because `keyheat %s` failed", words[0]);
    return 0;
}

static void end(pid_t pid, struct conn *conn)
{
    conn_close(conn);
    if (pid > 0) {
        kill(pid, SIGKILL); /* neither has anything worth saving */
        waitpid(pid, NULL, 0);
    }
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *place)
{
    (void)file, (void)type, (void)place;
    return remove(path);
}

void stage_close(struct stage *stage)
{
    end(stage->daemon_pid, stage->daemon);
    end(stage->server_pid, stage->server);
    if (*stage->directory)
        nftw(stage->directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}
