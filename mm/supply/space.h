/*
 * Who has which addresses. All of this needs the lock, unless it says otherwise.
 *
 *   base           the low zone        the break                  the high zone         end
 *   | small blocks | hole | small | sbrk |  ->     unused     <-  | large | hole | mapping |
 *
 * Each zone fills its outermost hole first. Small blocks outlive their neighbours and break a zone
 * into short holes, so they are kept out of the one where large blocks look for long ones.
 * Regions, and pieces from a page source, lie outside the window.
 */
#ifndef KMEM_SPACE_H
#define KMEM_SPACE_H

#include "extent.h"

enum zone {
    ZONE_LOW,
    ZONE_HIGH,
    ZONE_REGIONS,
    ZONE_SOURCE,       /* pieces for small blocks */
    ZONE_LARGE_SOURCE, /* and for large ones */
    ZONE_COUNT
};

enum extent_kind {
    EXTENT_SEGMENT, /* blocks with boundary tags */
    EXTENT_BARE,    /* one block of whole pages, with no tags */
    EXTENT_CLAIM,   /* pages on their way into or out of a heap */
    EXTENT_RETIRED, /* addresses that will never be used again */
    EXTENT_LEASE,   /* from kmem_sbrk */
    EXTENT_MAPPING  /* from kmem_map */
};

struct address_space {
    uintptr_t base, end;
    struct page_range outer; /* around all that has ever lain outside the window */
    struct extent *zones[ZONE_COUNT];
};

INTERNAL struct address_space space;

INTERNAL void space_open_window(uintptr_t base, size_t size);
INTERNAL void space_insert(struct extent *extent, enum zone zone, enum extent_kind kind,
                           struct page_range range);
INTERNAL void space_remove(struct extent *extent);
INTERNAL void space_set_end(struct extent *extent, uintptr_t end);

/* In any zone: the extent that holds `address`, and the first that ends after it. Or NULL. */
INTERNAL struct extent *space_at(uintptr_t address);
INTERNAL struct extent *space_from(uintptr_t address);
/* The unused bytes at `start`, which is in the window and in no extent. */
INTERNAL size_t space_room_at(uintptr_t start);
/* The outermost `len` unused bytes of a zone of the window, which may grow to get them. Or 0. */
INTERNAL uintptr_t space_find(enum zone zone, size_t len);
/* The first extent that is damaged, or NULL. */
INTERNAL const struct extent *space_find_fault(void);

/* ---- These four need no lock. ---- */

HOT_INLINE uintptr_t window_base(void)
{
    return space.base;
}

HOT_INLINE size_t window_size(void)
{
    return space.end - space.base;
}

HOT_INLINE bool in_window(uintptr_t address)
{
    return address - space.base < window_size();
}

/* Only under KMEM_DEBUG. False if the address is surely not kmem's. */
HOT_INLINE bool space_may_hold(uintptr_t address)
{
    return in_window(address) ||
           (address >= RACY_READ(space.outer.start) && address < RACY_READ(space.outer.end));
}

HOT_INLINE bool zone_is_in_window(enum zone zone)
{
    return zone <= ZONE_HIGH;
}

HOT_INLINE bool zone_is_for_large(enum zone zone)
{
    return zone == ZONE_HIGH || zone == ZONE_LARGE_SOURCE;
}

/* The end of the low zone. */
HOT_INLINE uintptr_t space_top(void)
{
    return space.zones[ZONE_LOW] ? space.zones[ZONE_LOW]->last : space.base;
}

HOT_INLINE size_t range_length(struct page_range range)
{
    return range.end - range.start;
}

/* `bounds` starts as all zeros, which is empty. It may be read without the lock. */
HOT_INLINE void range_widen(struct page_range *bounds, struct page_range range)
{
    if (!bounds->end || range.start < bounds->start)
        RACY_WRITE(bounds->start, range.start);
    RACY_WRITE(bounds->end, greater(bounds->end, range.end));
}

HOT_INLINE struct page_range range_at(uintptr_t start, size_t len)
{
    struct page_range range;

    range.start = start;
    range.end = start + len;
    return range;
}

#endif
