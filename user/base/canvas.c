#include "base/canvas.h"

void canvas_set_color(cairo_t *cr, unsigned long rgb)
{
    cairo_set_source_rgb(cr, (double)(rgb >> 16) / 255, (double)(rgb >> 8 & 255) / 255,
                         (double)(rgb & 255) / 255);
}

double canvas_text_width(cairo_t *cr, const char *text)
{
    cairo_text_extents_t extents;

    cairo_text_extents(cr, text, &extents);
    return extents.x_advance;
}

static cairo_status_t put(void *file, const unsigned char *data, unsigned len)
{
    struct error error;

    outfile_write(file, data, len, &error);
    return CAIRO_STATUS_SUCCESS;
}

cairo_status_t canvas_write_png(cairo_surface_t *surface, struct outfile *file)
{
    return cairo_surface_write_to_png_stream(surface, put, file);
}
