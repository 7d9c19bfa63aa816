#include "probe/roster.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/number.h"
#include "base/util.h"
#include "server/process.h"
#include "wiring.h"

struct client *roster_client(struct roster *roster, uint32_t fd, uint32_t inode)
{
    if (fd >= roster->room) {
        size_t room = 2 * (size_t)fd + 1;

        roster->clients = must(reallocarray(roster->clients, room, sizeof(struct client *)));
        memset(roster->clients + roster->room, 0, (room - roster->room) * sizeof(struct client *));
        roster->room = room;
    }
    if (!roster->clients[fd])
        roster->clients[fd] = must(calloc(1, sizeof(struct client)));

    struct client *client = roster->clients[fd];

    if (client->inode != inode) {
        request_reset(&client->request);
        *client = (struct client){.inode = inode};
    }
    client->request.session.commands = roster->commands;
    client->request.session.databases = roster->databases;
    return client;
}

int roster_add_sockets(struct roster *roster, pid_t pid)
{
    int directory = process_open(pid, "fd", O_RDONLY | O_DIRECTORY);
    DIR *listing = directory < 0 ? NULL : fdopendir(directory);

    if (!listing)
        return -ESRCH;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        long long fd;

        if (number_parse_integer(bytes_of(entry->d_name), &fd) && fd < STREAMS_MAX &&
            fstatat(directory, entry->d_name, &status, 0) == 0 && S_ISSOCK(status.st_mode))
            roster_client(roster, fd, status.st_ino)->state = CLIENT_ADRIFT;
    }
    return closedir(listing);
}

void roster_free(struct roster *roster)
{
    for (size_t fd = 0; fd < roster->room; fd++) {
        if (roster->clients[fd])
            request_reset(&roster->clients[fd]->request);
        free(roster->clients[fd]);
    }
    free(roster->clients);
}

void roster_ask(struct roster *roster)
{
    for (size_t fd = 0; fd < roster->room; fd++)
        if (roster->clients[fd])
            client_ask(roster->clients[fd]);
}

/* Takes what comes before `separator` off the front of `text`. */
static struct bytes take_until(struct bytes *text, char separator)
{
    const char *end = memchr(text->data, separator, text->len);
    struct bytes part = {text->data, end ? (size_t)(end - text->data) : text->len};
    size_t taken = part.len + (end != NULL);

    *text = (struct bytes){text->data + taken, text->len - taken};
    return part;
}

/* `label` starts with a space, which no client's name can hold. */
static struct bytes field(struct bytes line, const char *label)
{
    const char *found = memmem(line.data, line.len, label, strlen(label));

    if (!found)
        return bytes_of("");
    found += strlen(label);
    return take_until(&(struct bytes){found, line.data + line.len - found}, ' ');
}

static uint64_t number_field(struct bytes line, const char *label, uint64_t otherwise)
{
    long long number;

    return number_parse_integer(field(line, label), &number) && number >= 0 ? (uint64_t)number
                                                                            : otherwise;
}

static void answer_line(struct roster *roster, struct bytes line)
{
    uint64_t fd = number_field(line, " fd=", UINT64_MAX);

    if (fd >= roster->room || !roster->clients[fd] || !roster->clients[fd]->asked.open)
        return;
    /* The words of a blocked command are still held, though it was read to its end. */
    struct bytes flags = field(line, " flags=");
    bool blocked = memchr(flags.data, 'b', flags.len);
    struct client_report report = {
        .db = number_field(line, " db=", 0),
        .unfinished_bytes = number_field(line, " qbuf=", UINT32_MAX) +
                            (blocked ? 0 : number_field(line, " argv-mem=", 0)),
    };

    client_answer(roster->clients[fd], &report);
}

void roster_answer(struct roster *roster, struct bytes client_list)
{
    while (client_list.len)
        answer_line(roster, take_until(&client_list, '\n'));
    for (size_t fd = 0; fd < roster->room; fd++)
        if (roster->clients[fd])
            client_answer(roster->clients[fd], NULL);
}
