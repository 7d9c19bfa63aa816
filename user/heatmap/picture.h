/* An overview as one labelled PNG. */
#pragma once

#include <jansson.h>

#include "base/outfile.h"

int picture_write(struct outfile *file, const json_t *overview, struct error *error);
