/* What the server's commands do to their keys, for traces that come without a server to ask. */
#pragma once

#include "trace/trace.h"

struct traced_command {
    const char *names;
    enum event_op op;
    int step;     /* between keys, which start at the first argument; 0: there is only one */
    int value;    /* how far after its key the value starts; 0: it has none */
    int ttl;      /* the argument that holds a TTL; 0: none */
    int ttl_unit; /* in milliseconds; negative for a time since 1970 */
};

/* In any letter case. Null if it is not known, or touches no key. */
const struct traced_command *traced_command_find(struct bytes name);
/* Whether the command is known to add no heat to any key. */
bool traced_command_is_idle(struct bytes name);
