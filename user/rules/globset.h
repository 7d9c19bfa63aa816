/* Many globs, indexed so that finding the first that matches a name costs about as much as one. */
#pragma once

#include "base/bytes.h"

#define GLOBSET_MAX  4096
#define GLOBSET_NONE ((size_t)-1)

struct globset;

/* At most GLOBSET_MAX globs, whose bytes must outlive the set. */
struct globset *globset_build(const struct bytes *globs, size_t count);
void globset_free(struct globset *set);
/* The lowest index of a glob that matches, or GLOBSET_NONE. */
size_t globset_first(const struct globset *set, struct bytes name);
