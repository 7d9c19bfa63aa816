/*
 * The data goes to a file with no name, which gets one only when it is whole, so not even SIGKILL
 * leaves anything behind. A file system that has no such files gets a hidden draft instead, which
 * the usual signals remove.
 */
#include "base/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "base/clock.h"

#define BUFFER_BYTES (64 * 1024)

struct outfile {
    char *path;           /* as it was given, for messages */
    char *target;         /* with links followed; null when writing in place */
    char draft[PATH_MAX]; /* the name that the data has meanwhile; empty while it has none */
    int fd;

    gzFile stream; /* buffers plain files too */
    int failure;   /* the first errno */
    struct outfile *next_draft;
};

static struct outfile *volatile drafts;

static void remove_drafts_and_die(int number)
{
    for (const struct outfile *file = drafts; file; file = file->next_draft)
        unlink(file->draft);
    signal(number, SIG_DFL);
    raise(number);
}

/* A program that handles or ignores a signal itself keeps it. */
static void handle_if_default(int number, void (*handler)(int))
{
    struct sigaction action;

    if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        signal(number, handler);
}

static void guard_draft(struct outfile *file)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE};

    snprintf(file->draft, sizeof(file->draft), "%.*s.keyheat-%d-%llx",
             (int)(strrchr(file->target, '/') + 1 - file->target), file->target, getpid(),
             (unsigned long long)clock_us());
    file->next_draft = drafts;
    drafts = file;
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        handle_if_default(fatal[i], remove_drafts_and_die);
}

static int report(const struct outfile *file, struct error *error)
{
    const char *advice = "check the path and the disk";

    if (file->failure == ENOSPC || file->failure == EDQUOT || file->failure == EFBIG)
        advice = "free some space, or write to another disk";
    else if (file->failure == ENOENT || file->failure == ENOTDIR)
        advice = "create its directory first";
    else if (file->failure == EACCES || file->failure == EPERM || file->failure == EROFS)
        advice = "choose a place that you may write to";
    else if (file->failure == EISDIR)
        advice = "name a file";
    return fail(error, file->failure, "cannot write %s: %s; %s", file->path,
                strerror(file->failure), advice);
}

static void note_failure(struct outfile *file)
{
    if (!file->failure)
        file->failure = errno ? errno : EIO;
}

static unsigned sudo_id(const char *name)
{
    const char *value = geteuid() == 0 ? getenv(name) : NULL;

    return value && *value ? strtoul(value, NULL, 10) : -1U;
}

/* Best effort: where the file system has no owners, the file stays as it was made. */
static void set_access(int fd, const struct stat *old)
{
    uid_t caller = sudo_id("SUDO_UID");

    if (old && (old->st_uid == geteuid() || old->st_uid == caller)) {
        if (fchown(fd, old->st_uid, old->st_gid) == 0)
            fchmod(fd, old->st_mode & 0666);
    } else if (fchown(fd, caller, sudo_id("SUDO_GID")) == 0) {
        fchmod(fd, 0600);
    }
}

/* The owner goes last, since only the owner may change the mode without a further capability. */
static bool copy_access(int fd, const struct stat *access)
{
    return fchown(fd, -1U, access->st_gid) == 0 && fchmod(fd, access->st_mode & ACCESSPERMS) == 0 &&
           fchown(fd, access->st_uid, -1U) == 0;
}

static int open_beside_target(struct outfile *file)
{
    char *copy = must(strdup(file->target));
    int fd = open(dirname(copy), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);

    free(copy);
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    guard_draft(file);
    return open(file->draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
}

static int open_descriptor(struct outfile *file)
{
    struct stat old;
    bool exists = stat(file->path, &old) == 0;

    if (!exists && (errno != ENOENT || !*file->path))
        return -1;
    if (exists && !S_ISREG(old.st_mode))
        return open(file->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    if (exists)
        file->target = realpath(file->path, NULL);
    else if (asprintf(&file->target, "%s%s", *file->path == '/' ? "" : "./", file->path) < 0)
        file->target = NULL;

    int fd = file->target ? open_beside_target(file) : -1;
    if (fd >= 0)
        set_access(fd, exists ? &old : NULL);
    return fd;
}

static struct outfile *open_file(const char *path, bool gzip, struct error *error)
{
    struct outfile *file = must(calloc(1, sizeof(*file)));

    handle_if_default(SIGXFSZ, SIG_IGN); /* so that a size limit is an error like any other */
    file->path = must(strdup(path));
    file->fd = open_descriptor(file);
    if (file->fd >= 0)
        file->stream = gzdopen(fcntl(file->fd, F_DUPFD_CLOEXEC, 0), gzip ? "wb2" : "wbT");
    if (!file->stream) {
        note_failure(file);
        report(file, error);
        outfile_discard(file);
        return NULL;
    }
    gzbuffer(file->stream, BUFFER_BYTES);
    return file;
}

struct outfile *outfile_open(const char *path, struct error *error)
{
    const char *extension = strrchr(path, '.');

    return open_file(path, extension && strcasecmp(extension, ".gz") == 0, error);
}

int outfile_write(struct outfile *file, const void *data, size_t len, struct error *error)
{
    if (!file->failure && len && gzfwrite(data, 1, len, file->stream) != len)
        note_failure(file);
    return file->failure ? report(file, error) : 0;
}

/* A link cannot replace a file, so the data is named as a draft first. */
static int put_in_place(struct outfile *file)
{
    if (fdatasync(file->fd) < 0 && errno != EINVAL)
        return -1;
    if (!*file->draft) {
        char self[40];

        snprintf(self, sizeof(self), "/proc/self/fd/%d", file->fd);
        guard_draft(file);
        if (linkat(AT_FDCWD, self, AT_FDCWD, file->draft, AT_SYMLINK_FOLLOW) < 0)
            return -1;
    }
    return rename(file->draft, file->target);
}

int outfile_commit(struct outfile *file, struct error *error)
{
    if (gzclose(file->stream) != Z_OK)
        note_failure(file);
    file->stream = NULL;
    if (!file->failure && file->target && put_in_place(file) < 0)
        note_failure(file);

    int code = file->failure ? report(file, error) : 0;
    outfile_discard(file);
    return code;
}

int outfile_replace(const char *path, struct bytes text, const struct stat *access,
                    struct error *error)
{
    struct outfile *file = open_file(path, false, error);

    if (!file)
        return -EIO;
    if (access && !copy_access(file->fd, access))
        note_failure(file);
    outfile_write(file, text.data, text.len, error);
    return outfile_commit(file, error);
}

void outfile_discard(struct outfile *file)
{
    if (!file)
        return;
    if (file->stream)
        gzclose(file->stream);
    if (file->fd >= 0)
        close(file->fd);
    if (*file->draft) {
        struct outfile *volatile *link = &drafts;

        unlink(file->draft);
        while (*link != file)
            link = &(*link)->next_draft;
        *link = file->next_draft;
    }
    free(file->target);
    free(file->path);
    free(file);
}
