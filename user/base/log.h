/* The daemon's log: one line on standard error, with the time. Escape key names first. */
#pragma once

#include "base/util.h"

void log_line(const char *format, ...) PRINTF_LIKE(1);
