/* Globs as Redis's KEYS reads them, in time that no pattern can blow up. */
#pragma once

#include "base/bytes.h"

bool glob_match(struct bytes pattern, struct bytes text, bool ignore_case);
