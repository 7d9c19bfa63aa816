#include "heatmap/squarify.h"

#include <stdbool.h>

#include "base/util.h"

/* The most lopsided box of a row along `side`, as long side over short. All else is in areas. */
static double worst_ratio(double side, double row, double largest, double smallest)
{
    double depth_squared = row * row / (side * side);

    return MAX(largest / depth_squared, depth_squared / smallest);
}

/* Lays a row along the shorter side, and returns the space that is left. */
static struct box place_row(struct box space, double share, const double *weights, size_t count,
                            double row, struct box *boxes)
{
    bool upright = space.width >= space.height;
    double depth = (upright ? space.width : space.height) * share;
    double along = 0;

    for (size_t i = 0; i < count; i++) {
        double length = (upright ? space.height : space.width) * weights[i] / row;

        boxes[i] = upright ? (struct box){space.x, space.y + along, depth, length}
                           : (struct box){space.x + along, space.y, length, depth};
        along += length;
    }
    return upright ? (struct box){space.x + depth, space.y, space.width - depth, space.height}
                   : (struct box){space.x, space.y + depth, space.width, space.height - depth};
}

void squarify(struct box space, const double *weights, size_t count, struct box *boxes)
{
    double left = 0;

    for (size_t i = 0; i < count; i++)
        left += weights[i];
    for (size_t start = 0, end; start < count; start = end) {
        double side = MIN(space.width, space.height);
        double scale = space.width * space.height / left;
        double largest = weights[start] * scale;
        double row = weights[start];

        for (end = start + 1; end < count; row += weights[end++])
            if (worst_ratio(side, (row + weights[end]) * scale, largest, weights[end] * scale) >
                worst_ratio(side, row * scale, largest, weights[end - 1] * scale))
                break;
        space = place_row(space, row / left, weights + start, end - start, row, boxes + start);
        left -= row;
    }
}
