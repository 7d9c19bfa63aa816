#include "demo/shop.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define LARGEST_VALUE 8000

static const struct family {
    const char *prefix, *suffix;
    double share; /* of the reads */
    double keys;
    size_t bytes;
} families[] = {
    {"session:", "", 0.35, 20000, 100},
    {"user:", ":cart", 0.25, 20000, 300},
    {"product:", "", 0.25, 20000, 1500},
    {"search:", "", 0.15, 50000, LARGEST_VALUE},
};

struct wanted {
    char name[32];
    size_t bytes;
};

static struct wanted pick(struct shop *shop)
{
    const struct family *family = families;
    double draw = erand48(shop->random);
    struct wanted wanted;

    for (; family < families + COUNT_OF(families) - 1 && draw >= family->share; family++)
        draw -= family->share;
    /* Zipf's law with an exponent of 0.8, by inverting its distribution. */
    double rank = pow(1 + erand48(shop->random) * (pow(family->keys, 0.2) - 1), 5);
    snprintf(wanted.name, sizeof(wanted.name), "%s%u%s", family->prefix, (unsigned)rank,
             family->suffix);
    wanted.bytes = family->bytes;
    return wanted;
}

bool shop_browse(struct shop *shop, struct conn *conn)
{
    static const char value[LARGEST_VALUE];
    struct wanted wanted[SHOP_BATCH];
    size_t missed = 0;

    for (size_t i = 0; i < SHOP_BATCH; i++) {
        wanted[i] = pick(shop);
        conn_queuef(conn, "GET %s", wanted[i].name);
    }
    for (size_t i = 0; i < SHOP_BATCH; i++) {
        const redisReply *reply = conn_reply(conn);

        if (reply && reply->type == REDIS_REPLY_NIL)
            wanted[missed++] = wanted[i];
    }
    shop->hits += SHOP_BATCH - missed;
    shop->misses += missed;
    for (size_t i = 0; i < missed; i++)
        conn_queuef(conn, "SET %s %b", wanted[i].name, value, wanted[i].bytes);
    for (size_t i = 0; i < missed; i++)
        shop->refused += reply_is_error(conn_reply(conn), "");
    return !conn_failure(conn);
}
