/*
 * The depot: for each list, a stack of chains that no CPU holds. Chains are linked through their
 * first items, so there is room for any number. All of this needs the lock.
 */
#ifndef KMEM_DEPOT_H
#define KMEM_DEPOT_H

#include "items.h"

struct chain {
    struct cached *head;
    size_t count;
};

struct chain_depot {
    size_t bytes;
    uint64_t stocked[LIST_WORDS];
    struct cached *top[LIST_COUNT];
};

INTERNAL struct chain_depot chain_depot;

/* `head` may be NULL. */
INTERNAL void depot_put(size_t list, struct cached *head, size_t count);
/* The newest chain, with a sound first link. Its head is NULL if there is none. */
INTERNAL struct chain depot_take(size_t list);
/* The length of the chain that begins with this item, or 0 if its links were overwritten. */
INTERNAL size_t depot_chain_length(const struct cached *head);
/* The highest list that has a chain, or 0. */
INTERNAL size_t depot_last_list(void);

HOT_INLINE size_t depot_bytes(void)
{
    return chain_depot.bytes;
}

HOT_INLINE const struct cached *depot_top(size_t list)
{
    return chain_depot.top[list];
}

#endif
