/*
 * The main heap's memory. A segment is a stretch of it that is backed from end to end:
 *
 *   | struct extent | 8 bytes | block | block | ... | block | fence |
 *
 * Memory that arrives beside a segment joins it, and pages cut from its middle split it in two. So
 * the heap never meets a hole. The calls that ask what is readable need no lock; the rest do.
 */
#ifndef KMEM_SEGMENTS_H
#define KMEM_SEGMENTS_H

#include "../space/space.h"
#include "heap.h"

#define SEGMENT_HEAD     (sizeof(struct extent) + HEADER)
#define SEGMENT_OVERHEAD (SEGMENT_HEAD + HEADER)

struct segment_totals {
    size_t count, backed, peak;
};

/* The payloads of the largest segment, so that most frees need one comparison. */
struct payload_span {
    uintptr_t start, end;
} __attribute__((aligned(64)));

/*
 * A direct-mapped cache of the segment tree, for frees outside that span. A slot holds the address
 * of a 64 KiB group, and in its low 16 bits which of the group's pages are heap.
 */
#define GROUP       (16 * KMEM_PAGE)
#define GROUP_SLOTS 2048

struct page_range {
    uintptr_t start, end;
};

INTERNAL struct heap main_heap;
INTERNAL struct segment_totals segments;
INTERNAL struct payload_span common_span;
INTERNAL uintptr_t known_groups[GROUP_SLOTS];

/* Returns the free block that the memory became part of. */
INTERNAL struct block *segment_add(uintptr_t start, uintptr_t end);
/* The pages that a block could give up, if any. Of one in use, only those inside its payload. */
INTERNAL struct page_range segment_spare_pages(struct block *block, bool in_use);
/* Takes those pages out of the heap, and frees what is left of the block, which was taken. */
INTERNAL void segment_cut(struct block *block, struct page_range pages);
INTERNAL struct extent *segment_at(uintptr_t address);
/* The first segment, in the window or a region, that ends after `address`. */
INTERNAL struct extent *segment_from(uintptr_t address);
/* Whether the address is in a segment. Takes the lock. */
INTERNAL bool learn_group(uintptr_t address);

/* In use or cached. */
HOT_INLINE size_t held_bytes(void)
{
    return segments.backed - main_heap.free_units * UNIT;
}

HOT_INLINE struct block_run segment_blocks(const struct extent *segment)
{
    return (struct block_run){(struct block *)(segment->start + SEGMENT_HEAD),
                              (struct block *)(segment->end - HEADER)};
}

/* A misaligned pointer may pass. The check of its header then stops it, like any interior one. */
HOT_INLINE bool in_common_span(const void *payload)
{
    return USUALLY((uintptr_t)payload >= RACY_READ(common_span.start)) &&
           USUALLY((uintptr_t)payload < RACY_READ(common_span.end));
}

HOT_INLINE bool in_known_group(uintptr_t address)
{
    uintptr_t known = RACY_READ(known_groups[address / GROUP % GROUP_SLOTS]);

    return USUALLY((known ^ address) < GROUP) &&
           USUALLY(known >> (address % GROUP / KMEM_PAGE) & 1);
}

HOT_INLINE bool word_is_readable(uintptr_t address)
{
    return in_known_group(address) || learn_group(address);
}

HOT_INLINE bool header_is_readable(const void *payload)
{
    return (uintptr_t)payload % UNIT == 0 &&
           (USUALLY(in_common_span(payload)) || word_is_readable((uintptr_t)payload - HEADER));
}

#endif
