/* Any local process chooses its title, its cgroup's name and the paths of its sockets. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "server/inspect.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = must(strndup((const char *)data, size));
    struct listener listener;
    const char *container = inspect_container_id(text);
    int port = inspect_title_port(text);

    assert(port >= 0 && port <= UINT16_MAX);
    assert(!container || strlen(container) >= 64);
    if (listener_parse_tcp(text, &listener))
        assert(listener.port > 0 && listener.address[0]);
    if (listener_parse_unix(text, &listener))
        assert(!listener.port && memchr(listener.address, '\0', sizeof(listener.address)));
    free(text);
    return 0;
}
