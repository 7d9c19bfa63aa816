#include <stdint.h>
#include <stdlib.h>

#include "server/info.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = must(strndup((const char *)data, size));
    struct server_info info = {0};
    uint64_t keys = 0;

    info_parse(&info, text);
    for (size_t i = 0; i < info.db_count; i++)
        keys += info.dbs[i].keys;
    if (keys != info.keys || strnlen(info.policy, sizeof(info.policy)) == sizeof(info.policy))
        abort();
    info_free(&info);
    free(text);
    return 0;
}
