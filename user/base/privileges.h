/* Giving up the rights that the daemon does not need. */
#pragma once

#include "base/error.h"

/* For good, and for the calling thread only: call it before any other is started. */
int privileges_drop(struct error *error);
