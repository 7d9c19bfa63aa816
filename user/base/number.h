/* Numbers as Redis's settings spell them. Each returns false for anything else. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"

bool number_parse_integer(struct bytes text, long long *value);
/* With k, kb, m, mb, g, gb or b. An empty, unit-only or overflowing size is refused. */
bool number_parse_size(struct bytes text, uint64_t *bytes);
