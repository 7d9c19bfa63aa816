/* The squarified treemap layout of Bruls, Huizing and van Wijk. */
#pragma once

#include <stddef.h>

struct box {
    double x, y, width, height;
};

/* Divides `space` in proportion to `weights`, which are positive and sorted largest first. */
void squarify(struct box space, const double *weights, size_t count, struct box *boxes);
