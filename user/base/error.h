/* A failure, told once: what failed, on what, and what to try. */
#pragma once

#include "base/util.h"

struct error {
    char text[512];
};

/* Fills `error` and returns -code, so that a function can end with `return fail(...)`. */
int fail(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3);
