/* What pictures drawn with cairo share. */
#pragma once

#include <cairo.h>

#include "base/outfile.h"

/* As 0xRRGGBB. */
void canvas_set_color(cairo_t *cr, unsigned long rgb);
double canvas_text_width(cairo_t *cr, const char *text);
/* A failure to write is left for outfile_commit() to report. */
cairo_status_t canvas_write_png(cairo_surface_t *surface, struct outfile *file);
