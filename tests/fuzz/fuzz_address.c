/* An address that is taken has a port, and is open to the network only if it names an IP. */
#include <assert.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "base/address.h"
#include "base/util.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = must(strndup((const char *)data, size));
    union {
        struct sockaddr_storage any;
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    } address = {0};
    int len = address_parse(text, &address.any);

    if (len && address.any.ss_family == AF_INET6) {
        assert(len == sizeof(address.six) && address.six.sin6_port && text[0] == '[');
    } else if (len) {
        assert(len == sizeof(address.four) && address.four.sin_port);
        assert(strchr(text, '.') || address.four.sin_addr.s_addr == htonl(INADDR_LOOPBACK));
    }
    free(text);
    return 0;
}
