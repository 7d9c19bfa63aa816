/* The commands that keyheat sends, and a way to ask for each that changes nothing. */
#pragma once

#include "server/conn.h"

struct right {
    const char *name;
    const char *rule;  /* in ACL SETUSER's words */
    const char *trial; /* %s stands for a name that no key or setting has */
    bool essential;
    const char *without; /* what then happens */
};

/* Ended by an entry with no name. */
extern const struct right rights[];

/* False only if the server forbids the command or does not know it. */
bool right_is_granted(struct conn *conn, const struct right *right);
