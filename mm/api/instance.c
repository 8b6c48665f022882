/* Separate heaps, and the textbook placement policies. They differ only in which block they pick.
 */
#include "../heap/check.h"

#define MIN_INSTANCE (sizeof(struct kmem_heap) + 256)

struct kmem_heap {
    struct block_run run;
    enum kmem_policy placement;
    bool deferred;
    struct block *rover;   /* where next fit starts */
    size_t unmerged_units; /* in blocks that deferred merging has marked as cached */
    struct heap core;
};

SELDOM int kmem_heap_create(struct kmem_heap **out, void *base, size_t len, unsigned policy)
{
    struct kmem_heap *heap = (struct kmem_heap *)ceil_to((uintptr_t)base, UNIT);
    uintptr_t end = floor_to((uintptr_t)base + len, UNIT);

    if (policy == KMEM_DEFERRED || policy > (KMEM_DEFERRED | KMEM_BEST_FIT))
        return KMEM_ERR_UNSUPPORTED;
    if (!base || (uintptr_t)base + len < (uintptr_t)base)
        return KMEM_ERR_BAD_ADDRESS;
    if (len < MIN_INSTANCE || len > MAX_RUN)
        return len < MIN_INSTANCE ? KMEM_ERR_TOO_SMALL : KMEM_ERR_TOO_LARGE;
    fill_bytes(heap, 0, sizeof *heap);
    heap->placement = (enum kmem_policy)(policy & ~(unsigned)KMEM_DEFERRED);
    heap->deferred = policy & KMEM_DEFERRED;
    heap->run.first = heap->rover = block_of((void *)ceil_to((uintptr_t)(heap + 1) + HEADER, UNIT));
    heap->run.fence = block_of((void *)end);
    block_begin(heap->run.fence, 0, BLOCK_FENCE);
    block_set_left(heap->run.first, LEFT_TAKEN);
    heap_add(&heap->core, heap->run.first, heap->run.fence);
    *out = heap;
    return KMEM_OK;
}

HOT_INLINE void instance_unlock(struct kmem_heap *heap, lock_token token, uintptr_t site)
{
    if (RARELY(heap->core.damage))
        report_damage(&heap->core, heap->run, token, site);
    else
        KMEM_UNLOCK(token);
}

/* The first block in [from, to) that will do, or for best fit the smallest. */
OUT_OF_LINE static struct block *search(struct kmem_heap *heap, struct block *from,
                                        struct block *to, size_t units, struct alignment alignment)
{
    struct block *best = NULL;

    for (struct block *block = from; block < to; block = run_next(heap->run, block)) {
        size_t lead;

        if (block->units < units || (best && block->units >= best->units))
            continue;
        lead = heap_lead(block, alignment);
        if (block->state == BLOCK_FREE
                ? lead + units <= block->units && heap_vet(&heap->core, block)
                : !lead && block_is(block, BLOCK_CACHED)) {
            best = block;
            if (heap->placement != KMEM_BEST_FIT || best->units == units)
                break;
        }
    }
    return best;
}

static void merge_deferred(struct kmem_heap *heap)
{
    for (struct block *block = heap->run.first; block < heap->run.fence;
         block = run_next(heap->run, block))
        if (block_is(block, BLOCK_CACHED))
            block = heap_discard(&heap->core, block);
    heap->unmerged_units = 0;
    heap->rover = heap->run.first;
}

static void take_unmerged(struct kmem_heap *heap, struct block *block, size_t units)
{
    if (block->units - units >= MIN_UNITS)
        block_begin(block_plus(block, units), block->units - units, BLOCK_CACHED);
    else
        units = block->units;
    block_seal(block, units, BLOCK_USED);
    heap->unmerged_units -= units;
}

OUT_OF_LINE static struct block *place_by_walking(struct kmem_heap *heap, size_t units,
                                                  struct alignment alignment)
{
    struct block *start = heap->placement == KMEM_NEXT_FIT ? heap->rover : heap->run.first;
    struct block *block = search(heap, start, heap->run.fence, units, alignment);

    if (!block)
        block = search(heap, heap->run.first, start, units, alignment);
    if (!block && heap->unmerged_units) {
        merge_deferred(heap);
        block = search(heap, heap->run.first, heap->run.fence, units, alignment);
    }
    if (!block)
        return NULL;
    if (block->state == BLOCK_CACHED)
        take_unmerged(heap, block, units);
    else
        block = heap_take(&heap->core, block, heap_lead(block, alignment), units, BLOCK_USED);
    return heap->rover = block;
}

FLATTENED static void *instance_alloc(struct kmem_heap *heap, size_t size, size_t align,
                                      uintptr_t site)
{
    struct alignment alignment = {greater(align, UNIT), 0};
    size_t units = units_for(size), lead = 0;
    struct block *block;
    lock_token token;

    if (size > KMEM_MAX_SIZE)
        return NULL;
    token = KMEM_LOCK();
    if (heap->placement != KMEM_BINS) {
        block = place_by_walking(heap, units, alignment);
    } else {
        block = align > UNIT ? heap_fit_aligned(&heap->core, units, alignment, &lead)
                             : heap_fit(&heap->core, units);
        if (block)
            block = heap_take(&heap->core, block, lead, units, BLOCK_USED);
    }
    instance_unlock(heap, token, site);
    return block ? block_payload(block) : NULL;
}

void *kmem_heap_alloc(struct kmem_heap *heap, size_t size)
{
    return instance_alloc(heap, size, UNIT, CALL_SITE);
}

void *kmem_heap_alloc_aligned(struct kmem_heap *heap, size_t size, size_t align)
{
    return one_bit_set(align) && align <= KMEM_MAX_SIZE
               ? instance_alloc(heap, size, align, CALL_SITE)
               : NULL;
}

HOT_INLINE bool is_inside(const struct kmem_heap *heap, const void *p)
{
    return USUALLY((uintptr_t)p > (uintptr_t)heap->run.first) &&
           USUALLY((uintptr_t)p < (uintptr_t)heap->run.fence);
}

SELDOM static void refuse_pointer(struct kmem_heap *heap, const void *p, lock_token token,
                                  uintptr_t site)
{
    struct kmem_report report;

    diagnose_pointer(&report, is_inside(heap, p) ? heap->run : (struct block_run){NULL, NULL}, p,
                     HEADER);
    KMEM_UNLOCK(token);
    report_send(&report, site);
}

/* Takes the lock, and keeps it only if `p` is a live block. */
HOT_INLINE struct block *lock_live(struct kmem_heap *heap, const void *p, lock_token *token,
                                   uintptr_t site)
{
    *token = KMEM_LOCK();
    if (is_inside(heap, p) && USUALLY((uintptr_t)p % UNIT == 0) &&
        USUALLY(block_is(block_of(p), BLOCK_USED)))
        return block_of(p);
    refuse_pointer(heap, p, *token, site);
    return NULL;
}

FLATTENED static void instance_free(struct kmem_heap *heap, void *p, uintptr_t site)
{
    lock_token token;
    struct block *block = p ? lock_live(heap, p, &token, site) : NULL;

    if (!block)
        return;
    if (heap->deferred) {
        block_set_state(block, BLOCK_CACHED);
        heap->unmerged_units += block->units;
    } else {
        block = heap_free(&heap->core, block);
        if (RARELY(heap->placement == KMEM_NEXT_FIT) && block && heap->rover > block &&
            heap->rover < block_right(block))
            heap->rover = block;
    }
    instance_unlock(heap, token, site);
}

void kmem_heap_free(struct kmem_heap *heap, void *p)
{
    instance_free(heap, p, CALL_SITE);
}

void *kmem_heap_realloc(struct kmem_heap *heap, void *p, size_t size)
{
    lock_token token;
    struct block *block;
    bool resized;
    void *moved;

    if (!p)
        return instance_alloc(heap, size, UNIT, CALL_SITE);
    if (!size) {
        instance_free(heap, p, CALL_SITE);
        return NULL;
    }
    block = size <= KMEM_MAX_SIZE ? lock_live(heap, p, &token, CALL_SITE) : NULL;
    if (!block)
        return NULL;
    if (heap->rover == block_right(block))
        heap->rover = block;
    resized = heap_resize(&heap->core, block, units_for(size));
    instance_unlock(heap, token, CALL_SITE);
    if (resized)
        return p;
    moved = instance_alloc(heap, size, UNIT, CALL_SITE);
    if (moved) {
        copy_bytes(moved, p, block_usable(block));
        instance_free(heap, p, CALL_SITE);
    }
    return moved;
}

size_t kmem_heap_size(struct kmem_heap *heap, const void *p)
{
    lock_token token;
    const struct block *block = p ? lock_live(heap, p, &token, CALL_SITE) : NULL;

    if (!block)
        return 0;
    KMEM_UNLOCK(token);
    return block_usable(block);
}

SELDOM struct kmem_stats kmem_heap_stats(struct kmem_heap *heap)
{
    lock_token token = KMEM_LOCK();
    struct kmem_stats stats;

    heap_fill_stats(&heap->core, &stats);
    stats.cached = heap->unmerged_units * UNIT;
    KMEM_UNLOCK(token);
    stats.backed = stats.peak = (uintptr_t)(heap->run.fence + 1) - (uintptr_t)heap;
    stats.overhead = stats.backed - units_between(heap->run.first, heap->run.fence) * UNIT;
    stats.in_use = stats.backed - stats.overhead - stats.free - stats.cached;
    return stats;
}

SELDOM int kmem_heap_check(struct kmem_heap *heap)
{
    lock_token token = KMEM_LOCK();
    struct census census = empty_census();
    struct kmem_report report;
    bool whole =
        check_run(heap->run, &census, &report) && check_bins(&heap->core, &census, &report);

    KMEM_UNLOCK(token);
    if (!whole)
        report_send(&report, CALL_SITE);
    return whole ? KMEM_OK : KMEM_ERR_DAMAGED;
}
