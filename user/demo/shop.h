/* A web shop's use of a cache: skewed reads of values of mixed sizes, each stored after a miss. */
#pragma once

#include "server/conn.h"

#define SHOP_BATCH 100

struct shop {
    unsigned short random[3];
    uint64_t hits, misses, refused;
};

/* Sends SHOP_BATCH reads. Returns false if the connection has failed. */
bool shop_browse(struct shop *shop, struct conn *conn);
