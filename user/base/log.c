#include "base/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

void log_line(const char *format, ...)
{
    struct pollfd out = {.fd = STDERR_FILENO, .events = POLLOUT};
    char when[32];
    char text[2048];
    time_t now = time(NULL);
    struct tm utc;
    va_list args;

    /* A reader that has stopped reading costs log lines; it must not stop eviction. */
    if (poll(&out, 1, 0) != 1)
        return;
    strftime(when, sizeof(when), "%FT%TZ", gmtime_r(&now, &utc));
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    fprintf(stderr, "%s %s\n", when, text);
}
