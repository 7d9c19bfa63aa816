#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

int fail(struct error *error, int code, const char *format, ...)
{
    struct error next; /* an argument may be the old text */
    va_list args;

    va_start(args, format);
    vsnprintf(next.text, sizeof(next.text), format, args);
    va_end(args);
    *error = next;
    return -code;
}
