/* More memory for the main heap. Each call needs the lock, and drops it around the pager. */
#ifndef KMEM_GROWTH_H
#define KMEM_GROWTH_H

#include "idle.h"

/*
 * A region arrives whole, but the part that has never been used is treated like memory above the
 * break: cached blocks are merged before it is entered. That keeps a long run free for longest.
 */
struct frontier {
    uintptr_t at, end;
};

INTERNAL struct frontier frontier;

/* The heap grows by at least this much at once. */
INTERNAL size_t growth_step(void);
/* Tries to make a free block of `bytes`, in the lowest hole or at the break. Says what is new. */
INTERNAL bool grow_anywhere(size_t bytes, struct page_range *fresh, lock_token *token);
/* Holds a little back for the host's map hook to allocate, if it may, and if that is not done yet.
 */
INTERNAL void reserve_for_hook(size_t bytes_to_leave);
/* Tries to put `bytes` of free block after a block that is in use. */
INTERNAL bool grow_after(struct block *block, size_t bytes, lock_token *token);

/* How many of a free block's units lie before the frontier. */
HOT_INLINE size_t units_before_frontier(const struct block *block)
{
    uintptr_t start = (uintptr_t)block;

    if (start >= frontier.end || (uintptr_t)block_right(block) <= frontier.at)
        return block->units;
    return start < frontier.at ? (frontier.at - start) / UNIT : 0;
}

#endif
