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

int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}
