/* What CLIENT LIST says of the server's connections. */
#pragma once

#include "server/conn.h"

/* Of one line. Empty, or `otherwise`, if it has no such field. `label` is like " db=". */
struct bytes clients_field(struct bytes line, const char *label);
uint64_t clients_number(struct bytes line, const char *label, uint64_t otherwise);
bool clients_has_flag(struct bytes line, char flag);

struct client_buffers {
    uint64_t unread_replies, large_requests; /* bytes */
};

/* INFO's figure for them is up to a second old, and this is current. False if it will not say. */
bool clients_ask_buffers(struct conn *conn, struct client_buffers *buffers);
