#include "alloc.h"
#include "sweep.h"

#define MAX_BATCH     (4 * KIBI)
#define WORTH_MERGING (32 * KIBI)
#define MERGE_FIRST   (1U << 30) /* a request's flag: the free blocks have been tried */

/* Cuts the tail of a block that is in use into cached blocks of `units`, lowest first on the list.
 */
static void cache_batch(struct cpu_cache *cache, struct block *block, size_t units, size_t count)
{
    struct block *piece = block_right(block);
    struct cached *head = NULL;

    for (size_t i = 0; i < count; i++) {
        piece = (struct block *)((uintptr_t)piece - units * UNIT);
        block_begin(piece, units, BLOCK_CACHED);
        cached_link(block_payload(piece), head);
        head = block_payload(piece);
    }
    block_seal(block, units_between(block, piece), BLOCK_USED);
    list_fill(cache, units, head, count);
}

/* The units of the last request that was too large for a quick list, or 0. */
static size_t last_large_request;

/* Small blocks spoil a free one that the next large request could use. So merge first. */
static bool is_worth_sparing(const struct block *block)
{
    return last_large_request - 1 < block->units && block != main_heap.remainder;
}

/*
 * Carves a block, and with it the next few requests' if they are small beside the heap. That
 * spreads the cost of a miss, and keeps one CPU's blocks off another's cache lines. Under
 * KMEM_DEBUG the lists hold only blocks that were freed, and so are poisoned.
 */
static struct block *carve(struct cpu_cache *cache, size_t units)
{
    struct block *block = heap_fit(&main_heap, units);
    size_t room, batch, count = 1;

    if (!block || (room = units_before_frontier(block)) < units || is_worth_sparing(block))
        return NULL;
    batch = lesser(lesser(held_bytes() / 256, MAX_BATCH) / UNIT, room);
    if (!KMEM_DEBUG && batch >= 2 * units) {
        count = (uint32_t)batch / (uint32_t)units; /* NOLINT(*DivideZero): at least MIN_UNITS */
        if ((size_t)cache->capacity[units] < count && !quick_grant(cache, units, count))
            count = 1;
    }
    block = heap_take(&main_heap, block, 0, count * units, BLOCK_USED);
    if (count > 1)
        cache_batch(cache, block, units, count - 1);
    return block;
}

FLATTENED void *alloc_miss(size_t size, unsigned flags, uintptr_t site)
{
    struct request request;

    if (size <= QUICK_MAX_SIZE) {
        size_t units = units_for(size);
        lock_token token = KMEM_LOCK(), cpu;
        struct cpu_cache *cache = cache_enter(&cpu);
        struct cached *item = quick_take(cache, units);
        struct block *block = item ? block_of(item) : carve(cache, units);

        if (block)
            block_set_state(block, BLOCK_USED);
        cache_leave(&cpu);
        unlock_and_report(token, site);
        if (block)
            return block_payload(block);
        flags |= MERGE_FIRST;
    }
    if (size > KMEM_MAX_SIZE)
        return NULL;
    request_init(&request, size, UNIT, flags);
    return alloc_slowly(&request, site);
}

OUT_OF_LINE void *alloc_from_depot(const struct request *request, uintptr_t site)
{
    lock_token token = KMEM_LOCK(), cpu;
    struct cpu_cache *cache = cache_enter(&cpu);
    const struct chain *chain = depot_top(request->units);
    uintptr_t misfit = request->alignment.align - 1;
    struct cached *item = chain && !((uintptr_t)chain->head & misfit) ? chain->head : NULL;

    /* If this CPU's list is empty, the rest of the chain comes too. */
    if (item && quick_vet(request->units, item))
        item = cache->head[request->units] ? depot_take_one(request->units)
                                           : quick_take(cache, request->units);
    else
        item = NULL;
    if (item)
        block_set_state(block_of(item), BLOCK_USED);
    cache_leave(&cpu);
    unlock_and_report(token, site);
    return item;
}

/* Crosses the frontier only if told to. */
OUT_OF_LINE static struct block *take_free(const struct request *request, bool cross)
{
    size_t lead = 0, units = request->units;
    struct block *block = request->alignment.align > UNIT
                              ? heap_fit_aligned(&main_heap, units, request->alignment, &lead)
                              : heap_fit(&main_heap, units);

    if (!block)
        return NULL;
    if (units_before_frontier(block) < lead + units) {
        if (!cross)
            return NULL;
        frontier.at = (uintptr_t)block_plus(block, lead + units) + growth_step();
        idle_note_growth(units * UNIT + growth_step());
    }
    return heap_take(&main_heap, block, lead, units, request->state);
}

/* Merges no more than it takes, so that the other lists stay warm. */
static struct block *take_by_merging(const struct request *request, lock_token *token)
{
    size_t index;

    if (idle_prefers_growth() || !can_merge(WORTH_MERGING))
        return NULL;
    lock_breathe(token);
    for (size_t steps = steps_to_merge(); steps && (index = merge_source());
         steps--, lock_breathe(token)) {
        struct block *block =
            merge_step(index) >= request->units ? take_free(request, false) : NULL;

        if (block)
            return block;
    }
    return NULL;
}

static struct block *take_by_growing(struct request *request, lock_token *token)
{
    size_t bytes = (request->units + alignment_slack(request->alignment)) * UNIT;
    struct block *block = take_free(request, true);

    /* Growth usually ends with a fit, but the hook may have used the neighbouring free block. */
    for (int tries = 0; !block && tries < 4 && !(request->flags & KMEM_NO_GROW); tries++) {
        request->fresh.end = request->fresh.start;
        if (!grow_anywhere(bytes, &request->fresh, token))
            break;
        block = take_free(request, true);
    }
    return block;
}

/* The bins round a request up. Before failing, look at each block that might just do. */
SELDOM static struct block *take_any(struct request *request, lock_token *token)
{
    struct sweep sweep;
    struct block *block;

    request->fresh.end = request->fresh.start;
    idle.slack_due = 0;
    merge_all(token);
    block = take_free(request, true);
    if (block)
        return block;
    for (sweep = sweep_begin(request->units); (block = sweep_next(&sweep, token));) {
        size_t lead = heap_lead(block, request->alignment);

        if (lead + request->units <= block->units)
            return heap_take(&main_heap, block, lead, request->units, request->state);
    }
    return NULL;
}

OUT_OF_LINE void *alloc_slowly(struct request *request, uintptr_t site)
{
    for (unsigned attempt = 0;; attempt++) {
        lock_token token = KMEM_LOCK();
        struct block *block = request->flags & MERGE_FIRST ? NULL : take_free(request, false);
        bool possible = block || request->units * UNIT <= space_capacity(), nested = false;

        if (request->units >= BLOCK_LISTS)
            last_large_request = request->units;
        if (!block && possible) {
            block = take_by_merging(request, &token);
            if (!block)
                block = take_by_growing(request, &token);
            if (!block)
                block = take_any(request, &token);
            nested = !block && !pager.own_tables && claim_depth();
        }
        unlock_and_report(token, site);
        if (block)
            return block_payload(block);
        /* Reclaim calls hooks. Inside one, it is left to the outer allocation. */
        if (!possible || nested || (request->flags & KMEM_NO_GROW) ||
            !reclaim(request->units * UNIT, attempt, site))
            return NULL;
    }
}

OUT_OF_LINE void *alloc_own(size_t size, size_t align, uintptr_t site)
{
    struct request request;

    request_init(&request, size, align, 0);
    request.state = BLOCK_OWN;
    return size <= KMEM_MAX_SIZE ? alloc_slowly(&request, site) : NULL;
}

OUT_OF_LINE void free_miss(struct block *block, uintptr_t site)
{
    lock_token token = KMEM_LOCK(), cpu;
    size_t bytes = 0;
    const struct block *merged = NULL;
    bool cached = false;

    /* Another CPU may have freed it since the caller looked. */
    if (RARELY(block_state(block) != BLOCK_USED && block_state(block) != BLOCK_OWN)) {
        KMEM_UNLOCK(token);
        report_pointer(block_payload(block), HEADER, site);
        return;
    }
    if (block_state(block) == BLOCK_USED && block->units < BLOCK_LISTS) {
        cached = quick_put(cache_enter(&cpu), block->units, block_payload(block), &bytes);
        if (cached)
            block_set_state(block, BLOCK_CACHED);
        cache_leave(&cpu);
    }
    if (!cached) {
        bytes = block_bytes(block);
        merged = heap_free(&main_heap, block);
    }
    unlock_after_free(bytes, merged, token, site);
}
