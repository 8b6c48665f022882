/* The recursion here is as deep as the tree is high: under 40 levels for any heap. */
#include "extent.h"

static uint32_t height_of(const struct extent *node)
{
    return node ? node->height : 0;
}

OUT_OF_LINE static void summarise(struct extent *node)
{
    const struct extent *left = node->child[0], *right = node->child[1];
    size_t widest = 0;

    if (left)
        widest = greater(left->widest_gap, node->start - left->last);
    if (right)
        widest = greater(widest, greater(right->widest_gap, right->first - node->end));
    node->widest_gap = widest;
    node->first = left ? left->first : node->start;
    node->last = right ? right->last : node->end;
    node->height = 1 + (uint32_t)greater(height_of(left), height_of(right));
}

/* Raises the child on `side`. */
static struct extent *rotate(struct extent *node, bool side)
{
    struct extent *risen = node->child[side];

    node->child[side] = risen->child[!side];
    risen->child[!side] = node;
    summarise(node);
    summarise(risen);
    return risen;
}

OUT_OF_LINE static struct extent *rebalance(struct extent *node)
{
    bool heavy = height_of(node->child[1]) > height_of(node->child[0]);
    struct extent *child = node->child[heavy];

    if (!child || child->height <= height_of(node->child[!heavy]) + 1) {
        summarise(node);
        return node;
    }
    if (height_of(child->child[!heavy]) > height_of(child->child[heavy]))
        node->child[heavy] = rotate(child, !heavy);
    return rotate(node, heavy);
}

/* Links `node` in, or, if it is in already, brings the path to it up to date. */
OUT_OF_LINE static void settle(struct extent **tree, struct extent *node)
{
    if (*tree && *tree != node)
        settle(&(*tree)->child[node->start > (*tree)->start], node);
    *tree = rebalance(*tree ? *tree : node);
}

OUT_OF_LINE void extent_insert(struct extent **tree, struct extent *node, uintptr_t start,
                               uintptr_t end, enum extent_kind kind)
{
    node->child[0] = node->child[1] = NULL;
    node->start = start;
    node->end = end;
    node->kind = kind;
    settle(tree, node);
}

void extent_set_end(struct extent **tree, struct extent *node, uintptr_t end)
{
    node->end = end;
    settle(tree, node);
}

OUT_OF_LINE static struct extent *detach_first(struct extent **tree)
{
    struct extent *first = *tree;

    if (!first->child[0]) {
        *tree = first->child[1];
        return first;
    }
    first = detach_first(&first->child[0]);
    *tree = rebalance(*tree);
    return first;
}

OUT_OF_LINE void extent_remove(struct extent **tree, struct extent *node)
{
    if (*tree != node) {
        extent_remove(&(*tree)->child[node->start > (*tree)->start], node);
    } else if (node->child[1]) {
        struct extent *heir = detach_first(&node->child[1]);

        heir->child[0] = node->child[0];
        heir->child[1] = node->child[1];
        *tree = heir;
    } else {
        *tree = node->child[0];
    }
    if (*tree)
        *tree = rebalance(*tree);
}

OUT_OF_LINE struct extent *extent_from(struct extent *tree, uintptr_t address)
{
    struct extent *found = NULL;

    for (; tree; tree = tree->child[tree->end <= address])
        if (tree->end > address)
            found = tree;
    return found;
}

OUT_OF_LINE struct extent *extent_at(struct extent *tree, uintptr_t address)
{
    struct extent *found = extent_from(tree, address);

    return found && found->start <= address ? found : NULL;
}

OUT_OF_LINE uintptr_t extent_find_gap(const struct extent *tree, uintptr_t floor, size_t len)
{
    while (tree && tree->first - floor < len) {
        const struct extent *left = tree->child[0];

        if (left && left->widest_gap >= len) {
            tree = left;
        } else if (left && tree->start - left->last >= len) {
            return left->last;
        } else {
            floor = tree->end;
            tree = tree->child[1];
        }
    }
    return floor;
}

struct extent *extent_build(struct extent **list, size_t count)
{
    struct extent *left, *node;

    if (!count)
        return NULL;
    left = extent_build(list, count / 2);
    node = *list;
    *list = node->child[1];
    node->child[0] = left;
    node->child[1] = extent_build(list, count - count / 2 - 1);
    summarise(node);
    return node;
}

SELDOM const struct extent *extent_find_fault(const struct extent *tree)
{
    struct extent expected;

    if (!tree)
        return NULL;
    for (int side = 0; side < 2; side++) {
        const struct extent *fault = extent_find_fault(tree->child[side]);

        if (fault)
            return fault;
    }
    copy_bytes(&expected, tree, sizeof expected);
    summarise(&expected);
    if (expected.first != tree->first || expected.last != tree->last ||
        expected.widest_gap != tree->widest_gap || expected.height != tree->height ||
        tree->widest_gap > tree->last - tree->first || tree->kind > EXTENT_MAPPING)
        return tree;
    return NULL;
}
