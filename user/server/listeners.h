/* The sockets on which a process listens, from /proc. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/un.h>

struct listener {
    uint64_t inode;
    int port; /* 0: a Unix socket */
    /* The path, or the address to connect to: loopback for a socket bound to every address. */
    char address[sizeof(((struct sockaddr_un *)0)->sun_path) + 1];
};

struct listeners {
    struct listener *items;
    size_t count;
};

/* All in the network namespace of `pid`. */
struct listeners listeners_near(pid_t pid);
/* Those of `all` that `pid` holds, in the order of their descriptors. */
struct listeners listeners_owned(const struct listeners *all, pid_t pid);
void listeners_free(struct listeners *listeners);

/* One line of /proc/net/tcp or tcp6, or of /proc/net/unix. False if it is no listener. */
bool listener_parse_tcp(const char *line, struct listener *listener);
bool listener_parse_unix(const char *line, struct listener *listener);
