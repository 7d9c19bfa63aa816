/*
 * Canaries: look-ups of names that do not exist. They prove that the probe fires in the process
 * behind a connection, and show where that build keeps a key's name and database.
 */
#pragma once

#include "probe/points.h"
#include "server/info.h"

/* Attaches POINT_LOOKUP and leaves it recording. -EAGAIN: the server cannot answer just now. */
int calibrate(struct points *points, struct conn *conn, const struct server_info *info,
              struct error *error);
