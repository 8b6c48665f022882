/*
 * A list leads all over the heap, so merging along it meets each block on its own and misses the
 * processor's caches at every turn. When much of the heap is cached, it is far quicker to forget
 * the lists, and to walk the heap by address, freeing each run of cached blocks as one.
 *
 * That is sound only if no cached block is on any list. So other CPUs are asked for theirs first,
 * and all lists stay empty: until the walk ends, a free merges at once. The blocks that it has yet
 * to meet are *orphans*. Whoever needs them takes the walk further, so nobody waits for its owner.
 */
#include "bulk.h"
#include "haste.h"

static struct {
    bool is_gathering;
    uintptr_t done; /* it has passed all below this */
    struct heap_cursor cursor;
    bool is_watching;
} bulk;

static void lose_place(void)
{
    bulk.is_watching = false;
    bulk.cursor.at = NULL;
}

/* ---- The walk ---- */

HOT_INLINE bool is_orphan(const struct block *block)
{
    return block_is(SMALL_KEY, block, BLOCK_CACHED) &&
           USUALLY(cached_intact((const struct cached *)(block + 1)));
}

/* Frees up to `*steps` orphans that lie side by side. Returns the block after what they joined. */
HOT_INLINE struct block *free_run(struct block *first, size_t *steps)
{
    struct block *end = block_right(first);
    size_t left = *steps;

    /* A cursor must see each block end. */
    for (left = small_heap.cursors ? 0 : left; left && is_orphan(end); left--) {
        block_set_state(end, BLOCK_MERGED);
        end = block_right(end);
    }
    block_seal(SMALL_KEY, first, units_between(first, end), BLOCK_OWN);
    merge_notes.orphan_bytes -= lesser(block_bytes(first), merge_notes.orphan_bytes - 1);
    haste_count_merges(1, block_bytes(first));
    *steps = left - lesser(left, RUN_STEPS);
    return block_right(heap_free(&small_heap, first));
}

/* What is condemned is stepped over. */
SELDOM static struct block *pass_damage(struct block_row row, struct block *block)
{
    if (block_is(SMALL_KEY, block, BLOCK_CACHED))
        item_condemn(MIN_UNITS, block_payload(block));
    else
        heap_condemn(&small_heap, block, block);
    item_notes.lost_items = true;
    return row_next(row, block);
}

OUT_OF_LINE static struct block *walk_row(struct block_row row, struct block *block)
{
    for (size_t steps = BULK_STEP; steps && block < row.fence;) {
        steps--;
        if (is_orphan(block))
            block = free_run(block, &steps);
        else if (USUALLY(block_intact(SMALL_KEY, block) && block_state(block) != BLOCK_CACHED))
            block = block_right(block);
        else
            block = pass_damage(row, block);
    }
    return block;
}

static void walk_on(void)
{
    const struct extent *extent = space_from(bulk.done);
    struct block *block = bulk.cursor.at;
    struct block_row row;

    if (bulk.is_watching)
        heap_unwatch(&bulk.cursor);
    lose_place();
    if (!extent) {
        merge_notes.orphan_bytes = 0;
        allowances_suspend(false);
        return;
    }
    bulk.done = extent->end;
    if (extent->kind != EXTENT_SEGMENT || zone_is_for_large(extent->zone))
        return;
    row = segment_row(extent);
    block = walk_row(row, block >= row.first && block < row.fence ? block : row.first);
    if (block < row.fence) {
        bulk.done = (uintptr_t)block;
        bulk.cursor.at = block;
        bulk.is_watching = true;
        heap_watch(&small_heap, &bulk.cursor);
    }
}

/* A pool's objects go back to their slabs. */
static void forget_chains(size_t list)
{
    if (list >= BLOCK_LISTS)
        merge_list_step(list);
    for (size_t turns = SCAN_STEP; list < BLOCK_LISTS && turns && depot_top(list); turns--)
        merge_notes.orphan_bytes += depot_take(list).count * list_item_units(list) * UNIT;
}

void bulk_step(void)
{
    ASSERT(merge_notes.orphan_bytes && !allowances_bytes());
    if (depot_last_list())
        forget_chains(depot_last_list());
    else
        walk_on();
}

/* ---- Its start ---- */

static bool others_hold_blocks(const struct cpu_cache *own)
{
    size_t units = own->allowance.units + (own == &shared_cache ? 0 : shared_cache.allowance.units);

    return allowances_bytes() > units * UNIT;
}

/* Returns whether to try again. The walk has begun if there are orphans. */
static bool begin_if_ready(void)
{
    lock_token token;
    struct cpu_cache *own = cache_enter(&token);
    bool again = lists_close_a_client(own) || lists_close_a_client(&shared_cache);

    if (!again && !others_hold_blocks(own)) {
        merge_notes.orphan_bytes = 1 + lists_forget(own) + lists_forget(&shared_cache);
        bulk.done = 0;
    }
    cache_leave(&token);
    return again;
}

/* The walk passes every block and segment, and merges no bare block. */
static bool is_worth_a_walk(const struct cpu_cache *own)
{
    return depot_bytes() + lists_bytes(own) >
           held_bytes() / BULK_SHARE + heap_totals.segments * BULK_PER_SEGMENT;
}

/* Other CPUs are interrupted only for much. */
static void begin_walk(void)
{
    lock_token token;
    const struct cpu_cache *own = cache_enter(&token);
    bool is_due = is_worth_a_walk(own), must_ask = others_hold_blocks(own);

    cache_leave(&token);
    if (!is_due || (must_ask && depot_bytes() < MOST_BUDGET))
        return;
    bulk.is_gathering = true;
    allowances_suspend(true);
    if (must_ask)
        lists_drain_others();
    for (int tries = 2 * KMEM_MAX_POOLS; begin_if_ready() && tries; tries--)
        let_others_in();
    bulk.is_gathering = false;
    allowances_suspend(merge_notes.orphan_bytes);
}

static void finish_walk(void)
{
    for (; merge_notes.orphan_bytes; let_others_in())
        bulk_step();
}

bool bulk_merge(void)
{
    if (!merge_notes.orphan_bytes && !bulk.is_gathering)
        begin_walk();
    if (!merge_notes.orphan_bytes)
        return false;
    finish_walk();
    return true;
}

void bulk_take_over(void)
{
    lose_place();
    bulk.is_gathering = false;
    finish_walk();
    allowances_suspend(false);
}
