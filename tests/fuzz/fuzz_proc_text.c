/* Any local process chooses its title, its cgroup's name and the paths of its sockets. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "server/inspect.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = must(strndup((const char *)data, size));
    struct inlet inlet;
    const char *container = inspect_container_id(text);
    int port = inspect_title_port(text);

    assert(port >= 0 && port <= UINT16_MAX);
    assert(!container || strlen(container) >= 64);
    if (inlet_parse_tcp(text, &inlet))
        assert(inlet.port > 0 && inlet.address[0]);
    if (inlet_parse_unix(text, &inlet))
        assert(!inlet.port && memchr(inlet.address, '\0', sizeof(inlet.address)));
    free(text);
    return 0;
}
