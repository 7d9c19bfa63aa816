/* The daemon's rights: giving up those that it does not need, and using its priority. */
#pragma once

#include "base/error.h"

/* For good, and for the calling thread only: call it before any other is started. */
int privileges_drop(struct error *error);

/*
 * Where cores are short, puts the calling thread before the server's clients, as the server's own
 * eviction is. It does nothing without CAP_SYS_NICE.
 */
void privileges_go_first(void);
