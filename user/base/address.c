#include "base/address.h"

#include <event2/util.h>
#include <stdint.h>

#include "base/number.h"
#include "base/util.h"

int address_parse(const char *text, struct sockaddr_storage *address)
{
    const char *colon = strrchr(text, ':');
    struct bytes host = {text, colon ? (size_t)(colon - text) : 0};
    int len = sizeof(*address);
    long long port;
    /* libevent overlooks what follows the bracket. */
    bool bracketed = text[0] == '[' && colon && strchr(text, ']') == colon - 1;

    if (!number_parse_integer(bytes_of(colon ? colon + 1 : text), &port) || port < 1 ||
        port > UINT16_MAX || (memchr(host.data, ':', host.len) && !bracketed))
        return 0;
    if (!host.len || bytes_is(host, "localhost"))
        host = bytes_of("127.0.0.1");

    sds whole = must(sdscatfmt(must(sdsnewlen(host.data, host.len)), ":%I", port));

    if (evutil_parse_sockaddr_port(whole, (struct sockaddr *)address, &len) < 0)
        len = 0;
    sdsfree(whole);
    return len;
}
