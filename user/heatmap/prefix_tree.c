#include "heatmap/prefix_tree.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "traffic/prefix.h"

#define MAX_NODES     4000
#define MAX_DATABASES 256 /* further ones share a node */
#define MAX_CHILDREN  200
#define CROWD         24 /* this many siblings with a few keys each are ids */
#define FEW_KEYS      8

static struct bytes part_of(const struct prefix_node *node)
{
    return bytes_of_sds(node->part);
}

static struct prefix_node *find_child(const struct prefix_node *node, struct bytes part)
{
    for (size_t i = 0; i < node->child_count; i++)
        if (bytes_equal(part_of(node->children[i]), part))
            return node->children[i];
    return NULL;
}

static struct prefix_node *ensure_child(struct prefix_tree *tree, struct prefix_node *node,
                                        struct bytes part)
{
    struct prefix_node *child = find_child(node, part);

    if (child)
        return child;
    child = must(calloc(1, sizeof(*child)));
    child->part = must(sdsnewlen(part.data, part.len));
    child->largest.capacity = child->hottest.capacity = PREFIX_LEAF_KEYS;
    node->children = must(reallocarray(node->children, node->child_count + 1, sizeof(child)));
    node->children[node->child_count++] = child;
    tree->nodes++;
    return child;
}

static void free_below(struct prefix_tree *tree, struct prefix_node *node);

static void free_node(struct prefix_tree *tree, struct prefix_node *node)
{
    free_below(tree, node);
    shortlist_free(&node->largest);
    shortlist_free(&node->hottest);
    sdsfree(node->part);
    free(node);
    tree->nodes--;
}

static void free_below(struct prefix_tree *tree, struct prefix_node *node)
{
    for (size_t i = 0; i < node->child_count; i++)
        free_node(tree, node->children[i]);
    free(node->children);
}

static void merge(struct prefix_tree *tree, struct prefix_node *to, const struct prefix_node *from)
{
    totals_add(&to->totals, &from->totals);
    shortlist_merge(&to->largest, &from->largest);
    shortlist_merge(&to->hottest, &from->hottest);
    to->folded |= from->folded;
    for (size_t i = 0; i < from->child_count; i++)
        merge(tree, ensure_child(tree, to, part_of(from->children[i])), from->children[i]);
}

/* Whether a child has `few` keys at most, and does not stand out by its size either. */
static bool is_minor(const struct prefix_node *node, const struct prefix_node *child, uint64_t few)
{
    struct amount all = node->totals.all, own = child->totals.all;

    return own.keys <= few &&
           own.bytes <= MAX(all.bytes / 50, 4 * own.keys * (all.bytes / all.keys));
}

static void fold(struct prefix_tree *tree, struct prefix_node *node, uint64_t few)
{
    struct prefix_node **minors = must(calloc(node->child_count, sizeof(*minors)));
    size_t minor_count = 0, kept = 0;

    for (size_t i = 0; i < node->child_count; i++) {
        if (is_minor(node, node->children[i], few))
            minors[minor_count++] = node->children[i];
        else
            node->children[kept++] = node->children[i];
    }
    node->child_count = kept;
    node->folded = true;
    for (size_t i = 0; i < minor_count; i++) {
        merge(tree, ensure_child(tree, node, prefix_star_for(part_of(minors[i]))), minors[i]);
        free_node(tree, minors[i]);
    }
    free(minors);
}

/* The child that takes `part`, which is made if need be. A full tree gains only leaves. */
static struct prefix_node *child_for(struct prefix_tree *tree, struct prefix_node *node,
                                     struct bytes part)
{
    struct prefix_node *child = find_child(node, part);

    if (child)
        return child;
    if (node->child_count >= MAX_CHILDREN)
        fold(tree, node, node->totals.all.keys / 50);
    if (tree->nodes < MAX_NODES)
        return ensure_child(tree, node, node->folded ? prefix_star_for(part) : part);
    child = node->folded ? find_child(node, prefix_star_for(part)) : NULL;
    return child ? child : ensure_child(tree, node, bytes_of("*"));
}

static struct prefix_node *database_node(struct prefix_tree *tree, int db)
{
    char text[16];
    struct bytes part = {text, snprintf(text, sizeof(text), "%d:", db)};
    struct prefix_node *node = find_child(&tree->root, part);

    if (node)
        return node;
    return ensure_child(tree, &tree->root,
                        tree->root.child_count < MAX_DATABASES ? part : prefix_star_for(part));
}

void prefix_tree_add(struct prefix_tree *tree, struct offer *key)
{
    const struct heat_row *row = key->row;
    struct prefix_node *node = database_node(tree, row->db);
    struct bytes rest = key->pattern;

    totals_add_row(&tree->root.totals, row, key->traits);
    totals_add_row(&node->totals, row, key->traits);
    while (prefix_is_inner(part_of(node))) {
        node = child_for(tree, node, prefix_take_part(&rest));
        totals_add_row(&node->totals, row, key->traits);
    }
    shortlist_offer(&node->largest, (double)row->cells[CELL_BYTES], key);
    shortlist_offer(&node->hottest, (double)row->cells[CELL_READS], key);
}

static int by_falling_bytes(const void *left, const void *right)
{
    const struct prefix_node *a = *(struct prefix_node *const *)left;
    const struct prefix_node *b = *(struct prefix_node *const *)right;

    if (a->totals.all.bytes == b->totals.all.bytes)
        return sdscmp(a->part, b->part);
    return a->totals.all.bytes < b->totals.all.bytes ? 1 : -1;
}

static void finish(struct prefix_tree *tree, struct prefix_node *node)
{
    size_t crowd = 0;

    for (size_t i = 0; i < node->child_count; i++)
        crowd += is_minor(node, node->children[i], FEW_KEYS);
    if (node != &tree->root && node->child_count > MAX_CHILDREN)
        fold(tree, node, node->totals.all.keys / 50);
    else if (node != &tree->root && crowd >= CROWD)
        fold(tree, node, FEW_KEYS);
    for (size_t i = 0; i < node->child_count; i++)
        finish(tree, node->children[i]);
    if (node->child_count)
        qsort(node->children, node->child_count, sizeof(*node->children), by_falling_bytes);
}

void prefix_tree_finish(struct prefix_tree *tree)
{
    finish(tree, &tree->root);
}

/* Tries the literal part before the stars, since a fold may have sent the key down either. */
static struct prefix_node *find_leaf(struct prefix_node *node, struct bytes pattern)
{
    if (!node || !prefix_is_inner(part_of(node)))
        return node;

    struct bytes part = prefix_take_part(&pattern);
    struct prefix_node *leaf = find_leaf(find_child(node, part), pattern);
    if (!leaf && !bytes_equal(part, prefix_star_for(part)))
        leaf = find_leaf(find_child(node, prefix_star_for(part)), pattern);
    return leaf ? leaf : find_child(node, bytes_of("*"));
}

struct prefix_node *prefix_tree_leaf(struct prefix_tree *tree, int db, struct bytes pattern)
{
    return find_leaf(database_node(tree, db), pattern);
}

void prefix_tree_free(struct prefix_tree *tree)
{
    free_below(tree, &tree->root);
}
