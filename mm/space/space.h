/*
 * Who has which addresses. All of this is under the lock.
 *
 *   base                              the break                              end
 *   | segment | hole | segment | sbrk |  ->       unused       <-  | mappings |
 *
 * Regions lie anywhere outside the window.
 */
#ifndef KMEM_SPACE_H
#define KMEM_SPACE_H

#include "../page/pager.h"
#include "extent.h"

struct address_space {
    uintptr_t base, end;
    uintptr_t high_water; /* the highest that the break has been */
    struct extent *low, *mappings, *regions;
    struct claim *claims;
    uintptr_t regions_start, regions_end; /* around them all */
    size_t region_bytes;
    size_t mapped; /* for kmem_sbrk and kmem_map */
    size_t map_calls, unmap_calls;
};

INTERNAL struct address_space space;

/*
 * Hooks run without the lock, and an interrupt handler cannot wait for the call that it
 * interrupted. So a range is claimed while its pages come or go, and everybody else works around
 * it.
 */
struct claim {
    struct extent extent;
    struct claim *next;
    uintptr_t stack;
};

INTERNAL void claim_begin(struct claim *claim, uintptr_t start, uintptr_t end);
INTERNAL void claim_end(struct claim *claim);
/* How many unfinished claims this call is nested in, through hooks or interrupts. */
INTERNAL unsigned claim_depth(void);

/* The free bytes at `start`, which no extent holds. */
INTERNAL size_t space_room_at(uintptr_t start);
/* The lowest room for `len` bytes, in a hole or at the break; 0 if there is none. */
INTERNAL uintptr_t space_find_low(size_t len);
INTERNAL uintptr_t space_find_high(size_t len);
/* The pager's calls, with the lock dropped around them. The range must be the caller's. */
INTERNAL bool space_map(uintptr_t start, size_t len, unsigned flags, lock_token *token);
INTERNAL bool space_unmap(uintptr_t start, size_t len, lock_token *token);
/* The most memory that there could be. */
INTERNAL size_t space_capacity(void);

HOT_INLINE bool in_window(uintptr_t address)
{
    return address - space.base < space.end - space.base;
}

HOT_INLINE struct extent **tree_for(uintptr_t address)
{
    return in_window(address) ? &space.low : &space.regions;
}

/* The end of all that lies below the break. */
HOT_INLINE uintptr_t space_top(void)
{
    return space.low ? space.low->last : space.base;
}

#endif
