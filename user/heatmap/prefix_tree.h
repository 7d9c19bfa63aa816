/*
 * The keyspace as a tree of the parts of prefix patterns, in bounded memory. It also folds the ids
 * that no single name gives away: where a part has a crowd of small siblings, as alice has in
 * user:alice:cart, they become one `*`. Keys move between branches, but are never left out.
 */
#pragma once

#include "heatmap/shortlist.h"
#include "heatmap/totals.h"

/* A leaf keeps this many of its largest keys, and of its most read. */
#define PREFIX_LEAF_KEYS 8

struct prefix_node {
    sds part; /* with the separator that ends it; a leaf's has none, and may be empty */
    struct totals totals;
    struct prefix_node **children; /* largest first, once the tree is finished */
    size_t child_count;
    bool folded;                       /* new parts join the star */
    struct shortlist largest, hottest; /* of a leaf */
    int id;                            /* for the tree's user */
};

struct prefix_tree {
    struct prefix_node root; /* its children are the databases, as "0:" */
    size_t nodes;
};

void prefix_tree_add(struct prefix_tree *tree, struct offer *key);
void prefix_tree_finish(struct prefix_tree *tree);
/* The leaf of a key that was added. */
struct prefix_node *prefix_tree_leaf(struct prefix_tree *tree, int db, struct bytes pattern);
void prefix_tree_free(struct prefix_tree *tree);
