/* A request for memory that has missed the quick lists, and meeting it from free blocks. */
#ifndef KMEM_REQUEST_H
#define KMEM_REQUEST_H

#include "../port/retry.h"
#include "segments.h"
#include "tuning.h"

/* Beside KMEM_NO_GROW. */
#define REQUEST_ROOMY       (1U << 28) /* less would do, so it is not worth reclaiming for */
#define REQUEST_TO_GROW     (1U << 29) /* the block has grown, and will want room after it */
#define REQUEST_MERGE_FIRST (1U << 30) /* the free blocks have been tried */

struct request {
    size_t units;
    size_t least_units, padding; /* a free block of the first may do, and one of both surely will */
    struct alignment alignment;
    unsigned flags;
    enum block_state state;
    enum effort_stage stage;
    bool past_frontier;
    struct extent *bare; /* the record of a bare block; NULL for one with a header */
    /* Cuts the memory from a free block, or gives NULL if it does not fit there. */
    void *(*cut)(struct request *request, struct heap *heap, struct block *block);
    uintptr_t site;
    void *result;
    struct page_range fresh; /* pages that were mapped for it */
};

/*
 * What only a heap that can grow does. The set-up calls that give it that ability fill this in, so
 * a kernel with only regions links none of it. Each needs the lock, and may drop it meanwhile.
 */
struct elastic {
    void *(*grow)(struct request *request);
    void *(*cut_large)(struct request *request, struct block *block, size_t lead);
    bool (*grow_after)(struct heap *heap, struct block *block, size_t units, bool at_any_price);
    void *(*remap)(struct heap *heap, struct block *block, size_t units);
    void (*after_free)(size_t bytes, const struct block *merged);
    bool (*bulk_merge)(void);
    void (*bulk_step)(void);
    size_t (*give_back_all)(void);
    void (*settle_reserve)(void);
    bool (*is_in_hole)(uintptr_t address);
    void (*review_haste)(void);
    const struct roomy_calls *roomy;
    size_t (*capacity)(void); /* the most that growth could bring */
};

INTERNAL const struct elastic *elastic;
INTERNAL bool large_heap_has_grown; /* reading it needs no lock */

INTERNAL void request_init(struct request *request, size_t size, size_t align, unsigned flags,
                           uintptr_t site);

/* ---- With the lock ---- */

/* The most memory that there could be. */
INTERNAL size_t heap_capacity(void);
/* Notes a new region, for the frontier. */
INTERNAL void frontier_add(struct page_range region);
/* How many of a free block's units lie before the frontier. */
INTERNAL size_t units_before_frontier(const struct block *block);
/* In constant time, from a block that the bins lead straight to. */
INTERNAL void *take_free(struct request *request, struct heap *heap);
/* From any block that will do. It drops the lock between steps. */
INTERNAL void *take_any_free(struct request *request, struct heap *heap);

/* The size of the heap, without what it has never used of a region. */
HOT_INLINE size_t held_or_grown_bytes(void)
{
    return greater(held_bytes(), heap_totals.backed - heap_totals.region_bytes);
}

/* The heap grows by at least this much at once. */
HOT_INLINE size_t growth_step(void)
{
    return ceil_to(lesser(held_bytes() / 256 + 1, MOST_GROWTH), KMEM_PAGE);
}

HOT_INLINE bool is_large(size_t units)
{
    return units > LARGE_BLOCK / UNIT + 1;
}

#endif
