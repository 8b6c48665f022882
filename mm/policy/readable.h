/*
 * kfree must not fault on a bad pointer, so it reads a header only where it knows of memory. It
 * asks without the lock: first one span that takes in most blocks, then two small tables.
 *
 * Each may say yes for a moment after the pages have gone. That matters only to a bad pointer.
 */
#ifndef KMEM_READABLE_H
#define KMEM_READABLE_H

#include "../heap/block.h"

/*
 * A slot stands for 32 pages. Its lower half says which of them belong to the heap, and its upper
 * half, as a signed number, which area they are in. It is one word, so nobody sees half a change.
 */
#define SLOT_BITS   32
#define GROUP_SLOTS 1024
#define GROUP_BYTES (SLOT_BITS * KMEM_PAGE)
#define AREA_BYTES  (GROUP_SLOTS * GROUP_BYTES)

/* What every hit reads, in one cache line that is seldom written. */
struct hit_bounds {
    uintptr_t span_start, span_end; /* of payloads */
    uintptr_t plain_start;          /* the same start, or all ones while there are bare blocks */
    size_t bare_blocks;
    size_t gate; /* a request below this tries its list at once; see haste_set_gate */
} __attribute__((aligned(64)));

INTERNAL struct hit_bounds hit_bounds;
INTERNAL uint64_t known_groups[GROUP_SLOTS];

/* ---- With the lock ---- */

/* Makes this the span, if it is longer. One that is still no longer than `too_short` is given up.
 */
INTERNAL void readable_offer(uintptr_t start, uintptr_t end, size_t too_short);
/* Notes the pages of `range` that are in the group of `address`. */
INTERNAL void readable_learn(uintptr_t address, struct page_range range);
/* `change` is 1, or -1 modulo 2^64. */
INTERNAL void readable_count_bare(size_t change);
/* Takes pages that leave their segment out of the table. */
INTERNAL void readable_unlearn(struct page_range pages);
/* Takes them out of the span as well. Call it before they go. */
INTERNAL void readable_forget(struct page_range pages);

/* ---- Without it ---- */

/* in_known_group for a heap that is too large for the groups. */
INTERNAL bool in_known_chunk(uintptr_t address);
/* has_known_header for a miss, which can afford to see to page-aligned blocks. */
INTERNAL bool can_read_header(const void *p);

/* A misaligned pointer may pass. The check of its header then stops it, like any interior one. */
HOT_INLINE bool in_common_span(const void *p)
{
    return USUALLY((uintptr_t)p < RACY_READ(hit_bounds.span_end)) &&
           USUALLY((uintptr_t)p >= RACY_READ(hit_bounds.span_start));
}

HOT_INLINE uint64_t *group_slot(uintptr_t address)
{
    uint32_t top;

    /* Unlike a shift, this needs no copy of its operand. */
    __asm__("imul {%2, %k1, %0|%0, %k1, %2}"
            : "=r"(top)
            : "r"(address / KMEM_PAGE), "i"(((size_t)1 << 32) / SLOT_BITS / GROUP_SLOTS)
            : "cc");
    return &known_groups[top / (((size_t)1 << 32) / GROUP_SLOTS)];
}

/* Whether `address` is aligned, and has its bit. No page of a bare block has. */
HOT_INLINE bool slot_vouches_for(const uint64_t *slot, uintptr_t address, size_t bit_bytes,
                                 size_t area_bytes)
{
    uint64_t known = RACY_READ(*slot);
    uintptr_t area = (uintptr_t)((int64_t)known >> 32) * area_bytes;

    return USUALLY((uint32_t)known >> (address / bit_bytes % SLOT_BITS) & 1) &&
           USUALLY(!((address ^ area) & ~(area_bytes - UNIT)));
}

HOT_INLINE bool in_known_group(uintptr_t address)
{
    return slot_vouches_for(group_slot(address), address, KMEM_PAGE, AREA_BYTES);
}

/* The header of a page-aligned block is in another page. */
HOT_INLINE bool header_is_in_group(const void *p)
{
    return USUALLY((uintptr_t)p % KMEM_PAGE) && in_known_group((uintptr_t)p);
}

/*
 * What lies before a bare block is its neighbour's data, which may look like a header. So while
 * there are any, the span vouches for no page-aligned pointer. While there are none, these tests
 * cost nothing.
 */
HOT_INLINE bool header_is_in_span(const void *p)
{
    uintptr_t address = (uintptr_t)p;

    return USUALLY(address < RACY_READ(hit_bounds.span_end)) &&
           (USUALLY(address >= RACY_READ(hit_bounds.plain_start)) ||
            (address >= RACY_READ(hit_bounds.span_start) && address % KMEM_PAGE));
}

/* Whether `p` has a header that can be read, and believed. */
HOT_INLINE bool has_known_header(const void *p)
{
    return USUALLY(header_is_in_span(p)) || header_is_in_group(p);
}

#endif
