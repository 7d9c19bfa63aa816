/* Inlets: the sockets on which a process listens, from /proc. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/un.h>

struct inlet {
    uint64_t inode;
    int fd;   /* in its owner, from inlets_owned() */
    int port; /* 0: a Unix socket */
    /* The path, or the address to connect to: loopback for a socket bound to every address. */
    char address[sizeof(((struct sockaddr_un *)0)->sun_path) + 1];
};

struct inlets {
    struct inlet *items;
    size_t count, room;
};

/* All in the network namespace of `pid`. */
struct inlets inlets_near(pid_t pid);
/* Those of `all` that `pid` holds, in the order of their descriptors. */
struct inlets inlets_owned(const struct inlets *all, pid_t pid);
struct inlets inlets_of(pid_t pid);
void inlets_free(struct inlets *inlets);
/* Whether `pid` still listens on that port and address. Quick unless it has reopened the socket. */
bool inlet_is_held(const struct inlet *inlet, pid_t pid);

/* One line of /proc/net/tcp or tcp6, or of /proc/net/unix. False if it does not listen. */
bool inlet_parse_tcp(const char *line, struct inlet *inlet);
bool inlet_parse_unix(const char *line, struct inlet *inlet);
