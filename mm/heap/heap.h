/*
 * A boundary-tag heap: no lock, no globals, and constant time in each call.
 *
 * No tag or link is trusted before its check has passed. A call that meets damage leaves the
 * address in `damage` for its caller to report, and marks the block so that it is never used again.
 */
#ifndef KMEM_HEAP_H
#define KMEM_HEAP_H

#include "bins.h"

enum cursor_kind {
    CURSOR_BY_ADDRESS, /* moves to the block that takes its own in, or to NULL if none does */
    CURSOR_IN_BIN      /* moves on to the next in the bin */
};

/* A place in the heap that stays on a real block while others change it. */
struct heap_cursor {
    struct block *at;
    enum cursor_kind kind;
    struct heap_cursor *next, **link;
};

struct heap {
    struct block *remainder; /* of the last split or merge: free, but in no bin */
    size_t free_units;
    uintptr_t damage;
    struct heap_cursor *cursors;
    tag_key key;
    bool lost_blocks; /* to damage, so the totals no longer add up */
    struct bins bins;
};

/* The payload's address, plus `skew`, must be a multiple of `align`. */
struct alignment {
    size_t align, skew;
};

/* Makes a free block of [from, to). The tag at `to`, and `from->left`, are already right. */
INTERNAL struct block *heap_add(struct heap *heap, struct block *from, struct block *to);

/* A free block of at least `units`, close to the best, and checked. NULL if there is none. */
INTERNAL struct block *heap_fit(struct heap *heap, size_t units);
/* The units that an aligned payload skips at the start of this block. */
INTERNAL size_t heap_lead(const struct block *block, struct alignment alignment);
/* Whether a block that looks free may be taken. */
INTERNAL bool heap_verify_free(struct heap *heap, struct block *block);
/* The checked free block on the left, or NULL. */
INTERNAL struct block *heap_left_if_free(struct heap *heap, struct block *block);
/* Cuts `units`, or one more, from a checked free block. `lead` is 0 or at least MIN_UNITS. */
INTERNAL struct block *heap_take(struct heap *heap, struct block *block, size_t lead, size_t units,
                                 enum block_state state);

/* Returns the merged block, or NULL, with `block` as it was, on meeting new damage. */
INTERNAL struct block *heap_free_unless_damaged(struct heap *heap, struct block *block);
/* Shrinks, or grows into a free right neighbour. */
INTERNAL bool heap_resize(struct heap *heap, struct block *block, size_t units);
/* Joins both free neighbours, if that makes `units`. The caller moves the bytes, and shrinks. */
INTERNAL struct block *heap_widen(struct heap *heap, struct block *block, size_t units);

INTERNAL void heap_watch(struct heap *heap, struct heap_cursor *cursor);
INTERNAL void heap_unwatch(struct heap_cursor *cursor);
/* Call it before a header that is taken leaves the heap. */
INTERNAL void heap_end_block(const struct heap *heap, struct block *block);

INTERNAL void heap_bin_remainder(struct heap *heap);
INTERNAL void heap_condemn(struct heap *heap, struct block *block, const void *damage);
/* Counts its free blocks in. */
INTERNAL void heap_add_to_stats(const struct heap *heap, struct kmem_stats *stats);

/* Frees around any damage. */
HOT_INLINE struct block *heap_free(struct heap *heap, struct block *block)
{
    struct block *merged;

    do
        merged = heap_free_unless_damaged(heap, block);
    while (RARELY(!merged));
    return merged;
}

/* A block with this many units to spare fits wherever it lies. */
HOT_INLINE size_t alignment_padding(struct alignment alignment)
{
    return alignment.align > UNIT ? alignment.align / UNIT + 1 : 0;
}

#endif
