/* The depot: for each list, a stack of chains that no CPU holds. All of this is under the lock. */
#ifndef KMEM_DEPOT_H
#define KMEM_DEPOT_H

#include "quick.h"

#define DEPOT_CHAINS 4096
#define MOST_CLOSED  64 /* lists, in one hold of the lock */

/* Chains are numbered from 1, so that a zeroed depot is an empty one. */
struct chain {
    struct cached *head;
    uint32_t count;
    uint16_t below;
};

struct depot {
    size_t bytes;
    size_t merged;            /* bytes, lately */
    size_t in_use, ever_used; /* chains */
    uint16_t recycled;
    uint64_t stocked[LIST_WORDS];
    uint16_t top[LIST_COUNT];
    struct chain chains[DEPOT_CHAINS + 1];
};

INTERNAL struct depot depot;

INTERNAL void depot_put(size_t index, struct cached *head, size_t count);
/* Takes `count` items off the top chain, whose head the caller has dealt with. */
INTERNAL void depot_remove(size_t index, size_t count);
/* Takes one item, or NULL if its chain was lost to damage. The list must be stocked. */
INTERNAL struct cached *depot_take_one(size_t index);
/* The highest bit of a bitmap of lists, or 0. */
INTERNAL size_t last_list_in(const uint64_t *bitmap);

/* Each list that is closed needs a chain, so some are kept spare. */
HOT_INLINE bool depot_is_full(void)
{
    return depot.in_use + (size_t)4 * MOST_CLOSED >= DEPOT_CHAINS;
}

HOT_INLINE struct chain *depot_top(size_t index)
{
    return depot.top[index] ? &depot.chains[depot.top[index]] : NULL;
}

#endif
