/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The heat table: pages of 64 four-way buckets. A key may sit in either of two buckets of one
 * page, which balances the load for the price of a single TLB miss.
 *
 * The top bits of a hash pick a stripe of the table, and the tag picks a page within the stripe.
 * So a slot's place and tag say where it goes in a table of any other size, without its name.
 */
#pragma once

#include "slot.h"

#define BUCKET_WAYS  4
#define PAGE_BUCKETS 64
#define PAGE_SLOTS   256

struct table_page {
    struct slot slots[PAGE_SLOTS];
};

struct table_shape {
    __u32 stripes;
    __u32 stripe_pages;
};

/* For an index known to be in range, in a form that shows the verifier. `count` is a power of 2. */
SHARED_FN __u64 index_below(__u64 index, __u64 count)
{
#ifdef __bpf__
    asm volatile("" : "+r"(index));
#endif
    return index & (count - 1);
}

SHARED_FN __u32 table_tag(__u64 hash)
{
    return hash & ((1U << SLOT_TAG_BITS) - 1);
}

SHARED_FN __u32 table_stripe(struct table_shape shape, __u64 hash)
{
    return ((hash >> 32) * shape.stripes) >> 32;
}

SHARED_FN __u32 table_page_index(struct table_shape shape, __u32 stripe, __u32 tag)
{
    return stripe * shape.stripe_pages + (((__u64)tag * shape.stripe_pages) >> SLOT_TAG_BITS);
}

SHARED_FN struct slot *page_bucket(struct table_page *page, __u32 tag, int choice)
{
    __u32 bucket = choice ? tag ^ (tag >> 6 | 1) : tag;

    return &page->slots[(__u64)(bucket % PAGE_BUCKETS) * BUCKET_WAYS];
}

SHARED_FN struct slot *page_find(struct table_page *page, __u32 tag)
{
    for (int choice = 0; choice < 2; choice++) {
        struct slot *bucket = page_bucket(page, tag, choice);

        for (int way = 0; way < BUCKET_WAYS; way++)
            if (bucket[way].tag == tag && bucket[way].state != SLOT_EMPTY)
                return &bucket[way];
    }
    return 0;
}

/*
 * The slot that a newcomer should take, or none if all eight are in a state above `up_to`.
 * Empty slots go first, from the emptier bucket; then the lowest state, longest idle first.
 */
SHARED_FN struct slot *page_vacancy(struct table_page *page, __u32 tag, enum slot_state up_to,
                                    __u64 now_ms)
{
    struct slot *best = 0;
    __u64 best_worth = (__u64)(up_to + 1) << 40;

    for (int way = 0; way < BUCKET_WAYS; way++) {
        for (int choice = 0; choice < 2; choice++) {
            struct slot *slot = &page_bucket(page, tag, choice)[way];

            if (slot->state == SLOT_EMPTY)
                return slot;
            __u64 idle = slot->accessed ? stamp_age(slot->accessed, now_ms) : STAMP_MAX_AGE_MS;
            __u64 worth = ((__u64)slot->state << 40) + (1ULL << 39) - idle;
            if (worth < best_worth) {
                best = slot;
                best_worth = worth;
            }
        }
    }
    return best;
}
