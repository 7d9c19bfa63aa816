/* An overview as one HTML page that needs nothing else. Its sources are under page/. */
#pragma once

#include <jansson.h>

#include "base/outfile.h"

/* A failure to write is left for outfile_commit() to report. */
void page_write(struct outfile *file, const json_t *overview);
/* The bytes that `value` would take in the page. */
size_t page_json_size(const json_t *value);
