#include "merge.h"
#include "haste.h"
#include "idle.h"

INTERNAL_DATA struct merge_notes merge_notes;

HOT_INLINE bool is_sound_and_cached(const struct cached *item, size_t units)
{
    const struct block *block = block_of(item);

    return USUALLY(cached_intact(item)) && USUALLY(block->units == units) &&
           block_is(SMALL_KEY, block, BLOCK_CACHED);
}

/*
 * Takes the first block off the chain, joined with those after it that continue it in memory.
 * Blocks that were carved together are often freed together, and then take only one merge.
 */
HOT_INLINE struct block *take_run(struct chain *chain, size_t units, size_t most)
{
    struct cached *item = chain->head;
    struct block *first = block_of(item), *end = first;
    size_t count = 0;

    for (; count < most; item = item->next, count++) {
        struct block *block = (struct block *)((uintptr_t)item - HEADER); /* `item` may be NULL */

        if ((block != end && block_plus(block, units) != first) ||
            RARELY(!is_sound_and_cached(item, units)))
            break;
        block_set_state(block == end ? block : first, BLOCK_MERGED);
        if (block == end)
            end = block_plus(block, units);
        else
            first = block;
    }
    if (RARELY(!count))
        return NULL;
    block_seal(SMALL_KEY, first, count * units, BLOCK_OWN);
    chain->head = item;
    chain->count -= count;
    return first;
}

static void merge_blocks(size_t list, struct chain *chain)
{
    size_t units = list_item_units(list), had = chain->count, merges = 0;
    /* A cursor must see each block end. Each merge passes them all, and each task may have one. */
    size_t longest_run = small_heap.cursors ? 1 : LONGEST_RUN;
    size_t most = small_heap.cursors && small_heap.cursors->next ? 2 : MERGE_STEP;

    merge_notes.largest = 0;
    for (; chain->head && merges + (had - chain->count) / 8 < most; merges++) {
        struct block *run = take_run(chain, units, longest_run);

        if (RARELY(!run)) {
            item_condemn(list, chain->head);
            chain->head = NULL;
        } else {
            merge_notes.largest = greater(merge_notes.largest, heap_free(&small_heap, run)->units);
        }
    }
    haste_count_merges(merges, (had - chain->count) * units * UNIT);
}

/* Takes a few items off the chain. */
static void merge_from(size_t list, struct chain *chain)
{
    if (list < BLOCK_LISTS)
        merge_blocks(list, chain);
    else
        upcalls.retire_objects(list, chain);
}

OUT_OF_LINE void merge_list_step(size_t list)
{
    struct chain chain = depot_take(list);

    merge_from(list, &chain);
    depot_put(list, chain.head, chain.count);
}

/* This and the next two return whether there was anything to merge. */
static bool merge_shared_step(size_t list)
{
    if (merge_notes.orphan_bytes)
        elastic->bulk_step();
    else if (bare_cached_bytes())
        bare_merge_one();
    else if (list)
        merge_list_step(list);
    else
        return false;
    return true;
}

/* Does nothing if the next list is below `least`. */
OUT_OF_LINE static bool merge_own_step(struct cpu_cache *cache, size_t least)
{
    size_t list = lists_next(cache);
    struct chain chain = {cache->head[list], 0};

    if (list <= least)
        return false;
    merge_from(list, &chain);
    list_replace(cache, list, chain.head, (int64_t)chain.count);
    return true;
}

/* The depot is colder than this CPU's lists, so it goes first, unless it has only small blocks. */
OUT_OF_LINE static bool merge_step(void)
{
    size_t list = depot_last_list();
    lock_token token;
    bool merged = false;

    merge_notes.largest = MAX_UNITS;
    if (list < SMALL_LISTS && !bare_cached_bytes()) {
        merged = merge_own_step(cache_enter(&token), list);
        cache_leave(&token);
    }
    return merged || merge_shared_step(list) || (KMEM_PER_CPU && merge_own_step(&shared_cache, 0));
}

HOT_INLINE size_t bytes_in_reach(const struct cpu_cache *cache)
{
    return shared_cached_bytes() + lists_bytes(cache);
}

/* What other CPUs have cached counts as live. Haste is told too. */
HOT_INLINE size_t live_beside(size_t cached)
{
    size_t live = held_bytes() - lesser(held_bytes(), cached);

    haste_note_load(live);
    return live;
}

/*
 * Regions alone never go back, and know no haste, so a little of them may always stay cached. So
 * may what is likely to be on its way between other CPUs.
 */
HOT_INLINE size_t least_worth_merging(const struct cpu_cache *cache)
{
    size_t slack = elastic ? haste.slack : lesser(heap_totals.backed / 64, 4 * LEAST_SLACK);
    size_t others = KMEM_PER_CPU ? allowances_bytes() - cache->allowance.units * UNIT : 0;

    return greater(greater(slack, others / TRANSIT_SHARE),
                   KMEM_DEBUG ? DEBUG_WORTH_MERGING : WORTH_MERGING);
}

SELDOM size_t share_to_merge(const struct cpu_cache *cache)
{
    size_t cached = bytes_in_reach(cache);

    return cached >= least_worth_merging(cache) ? live_beside(cached) / cached + 1 : NO_SIZE;
}

/*
 * Cached blocks lie wherever an earlier load left them, and each that is reused there keeps its
 * neighbours apart. So when there are many, merging goes on after the request could be met, unless
 * sizes are being rounded, or the caller is in no position to wait.
 */
SELDOM void *take_by_merging(struct request *request)
{
    lock_token token;
    struct cpu_cache *cache = cache_enter(&token);
    size_t share = share_to_merge(cache), least_steps = 0;
    bool is_due = share < GROWTH_SHARE;
    void *p = NULL;

    lists_rewind(cache);
    cache_leave(&token);
    if (share < STALE_SHARE && !haste.roomy && caller_may_wait() &&
        !(elastic && elastic->bulk_merge()))
        least_steps = MOST_MERGE_STEPS;
    for (size_t step = 0, most = enough_steps(); is_due && !p; step++) {
        let_others_in();
        is_due = merge_step() && step < most;
        if (!is_due || step + 1 == least_steps ||
            (step >= least_steps && merge_notes.largest >= request->least_units))
            p = take_free(request, &small_heap);
    }
    return p;
}

/*
 * What is still to be freed merges at once. The next load then starts as the first did, on a heap
 * that is all in one piece. Cached bare blocks count as live, since they are dear to make again.
 */
void merge_if_load_has_ended(void)
{
    lock_token token;
    const struct cpu_cache *cache = cache_enter(&token);
    size_t cached = bytes_in_reach(cache) - bare_cached_bytes(), live = live_beside(cached);
    bool has_ended = RARELY(live < held_bytes() / ENDED_SHARE) && share_to_merge(cache) != NO_SIZE;

    cache_leave(&token);
    allowances_limit_lot(haste.slack ? 0 : greater(live / LOT_SHARE, LEAST_LOT));
    if (!has_ended || haste.roomy || haste_is_in_loop(cached) || !caller_may_wait())
        return;
    if (!elastic->bulk_merge())
        for (size_t steps = MOST_MERGE_STEPS; steps && merge_step(); steps--)
            let_others_in();
    allowances_rest(true);
}

OUT_OF_LINE void merge_shared(size_t bytes)
{
    if (shared_cached_bytes() > bytes)
        elastic->bulk_merge();
    for (size_t steps = enough_steps();
         steps && shared_cached_bytes() > bytes && merge_shared_step(depot_last_list()); steps--)
        let_others_in();
}

SELDOM bool merge_all(void)
{
    bool any = false;

    for (size_t steps = enough_steps(); steps && merge_step(); steps--, any = true)
        let_others_in();
    return any;
}
