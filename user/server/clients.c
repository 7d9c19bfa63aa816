#include "server/clients.h"

#include "base/number.h"
#include "server/keys.h"

#define LARGE_REQUEST_BYTES (1U << 20)

/* The label's space is one that no client's name can hold. */
struct bytes clients_field(struct bytes line, const char *label)
{
    const char *found = memmem(line.data, line.len, label, strlen(label));

    if (!found)
        return bytes_of("");
    bytes_skip(&line, (size_t)(found - line.data) + strlen(label));
    return bytes_take_until(&line, ' ');
}

uint64_t clients_number(struct bytes line, const char *label, uint64_t otherwise)
{
    long long number;

    return number_parse_integer(clients_field(line, label), &number) && number >= 0
               ? (uint64_t)number
               : otherwise;
}

bool clients_has_flag(struct bytes line, char flag)
{
    struct bytes flags = clients_field(line, " flags=");

    return memchr(flags.data, flag, flags.len);
}

bool clients_ask_buffers(struct conn *conn, struct client_buffers *buffers)
{
    const redisReply *reply = conn_call(conn, "CLIENT LIST");

    *buffers = (struct client_buffers){0};
    if (!reply || reply->type != REDIS_REPLY_STRING)
        return false;
    for (struct bytes rest = reply_bytes(reply); rest.len;) {
        struct bytes line = bytes_take_until(&rest, '\n');
        uint64_t input =
            clients_number(line, " qbuf=", 0) + clients_number(line, " qbuf-free=", 0) +
            clients_number(line, " argv-mem=", 0) + clients_number(line, " multi-mem=", 0);

        /* The server does not count what waits for a replica against its limit. */
        if (!clients_has_flag(line, 'S'))
            buffers->unread_replies += clients_number(line, " omem=", 0);
        /* The allocator may have rounded it up by a quarter, which the server does not show. */
        if (input > LARGE_REQUEST_BYTES)
            buffers->large_requests += input + input / 4;
    }
    return true;
}
