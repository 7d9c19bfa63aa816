#include "server/listeners.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "server/process.h"

#define UNIX_ACCEPTS 0x10000

static const char *skip_fields(const char *line, int count)
{
    line += strspn(line, " ");
    while (count--) {
        line += strcspn(line, " \n");
        line += strspn(line, " ");
    }
    return line;
}

/* The kernel prints an address as 32-bit words in hexadecimal, each in the machine's order. */
static void parse_address(const char *hex, size_t words, struct listener *listener)
{
    struct in6_addr address = {0};
    bool six = words > 1;

    for (size_t i = 0; i < words; i++) {
        char word[9] = {0};

        memcpy(word, hex + 8 * i, 8);
        address.s6_addr32[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    if (IN6_IS_ADDR_UNSPECIFIED(&address))
        snprintf(listener->address, sizeof(listener->address), six ? "::1" : "127.0.0.1");
    else
        inet_ntop(six ? AF_INET6 : AF_INET, &address, listener->address, sizeof(listener->address));
}

bool listener_parse_tcp(const char *line, struct listener *listener)
{
    const char *local = skip_fields(line, 1);
    size_t digits = strspn(local, "0123456789ABCDEF");

    if ((digits != 8 && digits != 32) || local[digits] != ':' ||
        strtoul(skip_fields(line, 3), NULL, 16) != TCP_LISTEN)
        return false;
    *listener = (struct listener){
        .inode = strtoull(skip_fields(line, 9), NULL, 10),
        .port = (uint16_t)strtoul(local + digits + 1, NULL, 16),
    };
    parse_address(local, digits / 8, listener);
    return listener->port != 0;
}

bool listener_parse_unix(const char *line, struct listener *listener)
{
    const char *path = skip_fields(line, 7);
    size_t len = strcspn(path, "\n");

    if (!(strtoul(skip_fields(line, 3), NULL, 16) & UNIX_ACCEPTS) || len == 0 || *path == '@' ||
        len >= sizeof(listener->address))
        return false;
    *listener = (struct listener){.inode = strtoull(skip_fields(line, 6), NULL, 10)};
    memcpy(listener->address, path, len);
    return true;
}

static void add(struct listeners *list, const struct listener *listener)
{
    if (powerof2(list->count))
        list->items = must(reallocarray(list->items, MAX(2 * list->count, 1), sizeof(*listener)));
    list->items[list->count++] = *listener;
}

static void read_table(struct listeners *list, pid_t pid, const char *table, bool tcp)
{
    FILE *file = process_fopen(pid, table);
    struct listener listener;
    char line[512];

    if (!file)
        return;
    for (bool heading = true; fgets(line, sizeof(line), file); heading = false) {
        if (tcp ? listener_parse_tcp(line, &listener) : listener_parse_unix(line, &listener))
            add(list, &listener);
        else if (tcp && !heading)
            break; /* listeners come first, and connections may be very many */
    }
    fclose(file);
}

struct listeners listeners_near(pid_t pid)
{
    struct listeners all = {0};

    read_table(&all, pid, "net/tcp", true);
    read_table(&all, pid, "net/tcp6", true);
    read_table(&all, pid, "net/unix", false);
    return all;
}

static uint64_t socket_inode(DIR *fds, const char *name)
{
    static const char prefix[] = "socket:[";
    char link[64] = {0};

    if (readlinkat(dirfd(fds), name, link, sizeof(link) - 1) < 0 ||
        strncmp(link, prefix, strlen(prefix)) != 0)
        return 0;
    return strtoull(link + strlen(prefix), NULL, 10);
}

struct listeners listeners_owned(const struct listeners *all, pid_t pid)
{
    struct listeners owned = {0};
    int directory = process_open(pid, "fd", O_RDONLY | O_DIRECTORY);

    if (directory < 0)
        return owned;
    DIR *fds = must(fdopendir(directory));
    for (const struct dirent *entry; owned.count < all->count && (entry = readdir(fds));) {
        uint64_t inode = socket_inode(fds, entry->d_name);

        for (size_t i = 0; inode && i < all->count; i++)
            if (all->items[i].inode == inode)
                add(&owned, &all->items[i]);
    }
    closedir(fds);
    return owned;
}

void listeners_free(struct listeners *listeners)
{
    free(listeners->items);
    *listeners = (struct listeners){0};
}
