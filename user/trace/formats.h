/* The forms that a trace file may have. */
#pragma once

#include "trace/input.h"
#include "trace/trace.h"

/* Reads all of `fd`, whichever form it has, into an initialised trace. Closes `fd`. */
int trace_load(struct trace *trace, int fd, struct error *error);

/* Each reads the rest of `input`, and leaves a failure there. `start` is its first few lines. */
void csv_load(struct trace *trace, struct input *input, struct bytes start);
bool monitor_recognise(struct bytes start);
void monitor_load(struct trace *trace, struct input *input);

/* A decimal number that is not negative, times `scale`. Nothing else may be there. */
bool trace_parse_decimal(struct bytes text, double scale, uint64_t *value);
/* trace_add(), with a failure told as one of the current line. */
bool trace_add_line(struct trace *trace, struct input *input, const struct trace_event *event);
