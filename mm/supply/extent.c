#include "extent.h"

SELDOM static unsigned height_of(const struct extent *node)
{
    return node ? node->height : 0;
}

SELDOM static void take_in(struct extent *node, const struct extent *child, size_t gap)
{
    node->widest_gap = greater(node->widest_gap, greater(child->widest_gap, gap));
    if (child->height >= node->height)
        node->height = (uint8_t)(child->height + 1);
}

SELDOM static void summarise(struct extent *node)
{
    const struct extent *left = node->child[0], *right = node->child[1];

    node->first = node->start;
    node->last = node->end;
    node->widest_gap = 0;
    node->height = 1;
    if (left) {
        node->first = left->first;
        take_in(node, left, node->start - left->last);
    }
    if (right) {
        node->last = right->last;
        take_in(node, right, right->first - node->end);
    }
}

static void set_child(struct extent *parent, bool side, struct extent *child)
{
    parent->child[side] = child;
    if (child)
        child->parent = parent;
}

/* Puts `heir`, which may be NULL, where `node` hangs. */
SELDOM static void replace_node(struct extent **tree, const struct extent *node,
                                struct extent *heir)
{
    struct extent *parent = node->parent;

    *(parent ? &parent->child[parent->child[1] == node] : tree) = heir;
    if (heir)
        heir->parent = parent;
}

/* Raises the child on `side`, and returns it. */
SELDOM static struct extent *rotate(struct extent **tree, struct extent *node, bool side)
{
    struct extent *risen = node->child[side];

    replace_node(tree, node, risen);
    set_child(node, side, risen->child[!side]);
    set_child(risen, !side, node);
    summarise(node);
    summarise(risen);
    return risen;
}

/* Brings everything from `node` up to the root into balance, and up to date. */
SELDOM static void rebalance(struct extent **tree, struct extent *node)
{
    for (; node; node = node->parent) {
        bool heavy = height_of(node->child[1]) > height_of(node->child[0]);
        struct extent *child = node->child[heavy];

        if (!child || child->height <= height_of(node->child[!heavy]) + 1) {
            summarise(node);
            continue;
        }
        if (height_of(child->child[!heavy]) > height_of(child->child[heavy]))
            rotate(tree, child, !heavy);
        node = rotate(tree, node, heavy);
    }
}

SELDOM void extent_insert(struct extent **tree, struct extent *node, uintptr_t start, uintptr_t end)
{
    struct extent **link = tree;

    node->child[0] = node->child[1] = node->parent = NULL;
    node->start = start;
    node->end = end;
    for (; *link; link = &(*link)->child[start > (*link)->start]) {
        ASSERT(end <= (*link)->start || start >= (*link)->end);
        node->parent = *link;
    }
    *link = node;
    rebalance(tree, node);
}

void extent_set_end(struct extent **tree, struct extent *node, uintptr_t end)
{
    node->end = end;
    rebalance(tree, node);
}

SELDOM void extent_remove(struct extent **tree, struct extent *node)
{
    struct extent *heir = node->child[1], *lowest_changed = node->parent;

    if (heir) {
        while (heir->child[0])
            heir = heir->child[0];
        lowest_changed = heir->parent == node ? heir : heir->parent;
        replace_node(tree, heir, heir->child[1]);
        set_child(heir, false, node->child[0]);
        set_child(heir, true, node->child[1]);
    }
    replace_node(tree, node, heir ? heir : node->child[0]);
    rebalance(tree, lowest_changed);
}

SELDOM struct extent *extent_from(struct extent *tree, uintptr_t address)
{
    struct extent *found = NULL;

    for (; tree; tree = tree->child[tree->end <= address])
        if (tree->end > address)
            found = tree;
    return found;
}

SELDOM struct extent *extent_at(struct extent *tree, uintptr_t address)
{
    while (tree && address - tree->start >= tree->end - tree->start)
        tree = tree->child[address > tree->start];
    return tree;
}

uintptr_t extent_lowest_gap(const struct extent *tree, uintptr_t floor, size_t len)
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

uintptr_t extent_highest_gap(const struct extent *tree, uintptr_t ceiling, size_t len)
{
    while (tree && ceiling - tree->last < len) {
        const struct extent *right = tree->child[1];

        if (right && right->widest_gap >= len) {
            tree = right;
        } else if (right && right->first - tree->end >= len) {
            return right->first;
        } else {
            ceiling = tree->start;
            tree = tree->child[0];
        }
    }
    return ceiling;
}

struct extent *extent_build(struct extent **list, size_t count)
{
    struct extent *left, *node;

    if (!count)
        return NULL;
    left = extent_build(list, count / 2);
    node = *list;
    *list = node->child[1];
    node->parent = NULL;
    set_child(node, false, left);
    set_child(node, true, extent_build(list, count - count / 2 - 1));
    summarise(node);
    return node;
}

/* Heights must fall on the way down, so no damage can lead a search round in a circle. */
SELDOM static bool node_is_sound(const struct extent *node)
{
    struct extent expected;

    for (int side = 0; side < 2; side++)
        if (node->child[side] && node->child[side]->parent != node)
            return false;
    copy_bytes(&expected, node, sizeof expected);
    summarise(&expected);
    return expected.first == node->first && expected.last == node->last && node->height &&
           expected.height == node->height && expected.widest_gap == node->widest_gap &&
           node->widest_gap <= node->last - node->first;
}

SELDOM const struct extent *extent_find_fault(const struct extent *tree)
{
    for (uintptr_t done = 0; tree && done < tree->last;) {
        uintptr_t next_end = tree->last;

        for (const struct extent *node = tree; node; node = node->child[node->end <= done]) {
            if (!node_is_sound(node))
                return node;
            next_end = node->end > done ? node->end : next_end;
        }
        done = next_end;
    }
    return NULL;
}
