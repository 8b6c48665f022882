/*
 * The memory of kmem's two heaps. A segment is a stretch of it that is backed from end to end:
 *
 *   | struct extent | block | block | ... | block | fence |
 *
 * Memory that arrives beside a segment of its zone joins it, and pages cut from its middle split it
 * in two. So a heap never meets a hole. All of this needs the lock.
 */
#ifndef KMEM_SEGMENTS_H
#define KMEM_SEGMENTS_H

#include "../cache/items.h"
#include "../heap/diagnose.h"
#include "../supply/space.h"
#include "readable.h"

#define SEGMENT_HEAD     sizeof(struct extent)
#define SEGMENT_OVERHEAD (SEGMENT_HEAD + HEADER)

/* It differs from SMALL_KEY in both bytes, so no damage to one turns a block into the other's. */
#define LARGE_KEY ((tag_key)0x5a5a)

struct heap_totals {
    size_t segments;
    size_t backed, peak; /* bare blocks count too */
    size_t small_bytes;  /* in the small heap's segments */
    size_t region_bytes;
    bool holes_are_readable;
};

/* Small blocks, and any others that it has room for. */
INTERNAL struct heap small_heap;
/* Large blocks only, and never cached. NULL until the heap can grow. */
INTERNAL struct heap *large_heap;
INTERNAL struct heap_totals heap_totals;

INTERNAL void segments_start_large_heap(struct heap *heap, bool holes_are_readable);
INTERNAL void segments_add_region(struct page_range region);
/* Returns the free block that the memory became part of. */
INTERNAL struct block *segment_add(enum zone zone, struct page_range range);
/* The pages that a block could give up, if any. Of one in use, only those inside its payload. */
INTERNAL struct page_range segment_spare_pages(const struct extent *segment, struct block *block);
/* Takes any run of those pages out of the heap, and frees what is left of the block. */
INTERNAL void segment_cut(struct extent *segment, struct block *block, struct page_range pages);
INTERNAL struct extent *segment_at(uintptr_t address);
/* The first segment that ends after `address`. */
INTERNAL struct extent *segment_from(uintptr_t address);
/* The blocks of the segment that holds the address, or an empty row. */
INTERNAL struct block_row row_holding(uintptr_t address);
/* Frees a block of kmem's own, in either heap. Returns what it became part of. */
INTERNAL struct block *own_free(void *p);
/* Lets hits read the headers around this address. */
INTERNAL void segment_make_known(const struct extent *segment, uintptr_t address);

HOT_INLINE struct heap *heap_of(enum zone zone)
{
    return zone_is_for_large(zone) ? large_heap : &small_heap;
}

HOT_INLINE struct block_row segment_row(const struct extent *segment)
{
    return block_row((struct block *)(segment->start + SEGMENT_HEAD),
                     (struct block *)(segment->end - HEADER), heap_of(segment->zone)->key);
}

HOT_INLINE size_t free_bytes(void)
{
    return (small_heap.free_units + (large_heap ? large_heap->free_units : 0)) * UNIT;
}

/* In use or cached. */
HOT_INLINE size_t held_bytes(void)
{
    return heap_totals.backed - free_bytes();
}

/* `change` is modulo 2^64. */
HOT_INLINE void count_backed(size_t change)
{
    heap_totals.backed += change;
    heap_totals.peak = greater(heap_totals.peak, heap_totals.backed);
}

#endif
