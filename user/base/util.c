#include "base/util.h"

#include <stdio.h>
#include <stdlib.h>

void *must(void *allocated)
{
    if (!allocated) {
        fputs("keyheat: out of memory\n", stderr);
        abort();
    }
    return allocated;
}
