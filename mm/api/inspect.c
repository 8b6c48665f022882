/* Statistics, and walking the heaps. */
#include "../debug/debug.h"
#include "../policy/idle.h"
#include "../supply/pager.h"
#include "../supply/source.h"

SELDOM struct kmem_stats kmem_stats(void)
{
    struct cpu_cursor cursor;
    struct kmem_stats stats;

    fill_bytes(&stats, 0, sizeof stats);
    take_lock();
    for (const struct cpu_cache *cache = &shared_cache; cache;
         cache = cache_after(cache, &cursor)) {
        stats.cached += lists_bytes(cache);
        let_others_in();
    }
    heap_add_to_stats(&small_heap, &stats);
    if (large_heap)
        heap_add_to_stats(large_heap, &stats);
    pager_add_to_stats(&stats);
    source_add_to_stats(&stats);
    stats.cached += shared_cached_bytes() + (KMEM_DEBUG ? quarantine_bytes() : 0);
    stats.backed = heap_totals.backed;
    stats.peak = heap_totals.peak;
    stats.overhead = heap_totals.segments * SEGMENT_OVERHEAD;
    /* A block that moves while the lists are read may be counted twice. */
    stats.cached = lesser(stats.cached, stats.backed - stats.overhead - stats.free);
    stats.in_use = stats.backed - stats.overhead - stats.free - stats.cached;
    stats.mapped = count_mapped(0);
    stats.idle_limit = idle_limit();
    drop_lock();
    return stats;
}

static void show(struct kmem_block *shown, uintptr_t start, uintptr_t end, enum kmem_state state)
{
    shown->address = (void *)start;
    shown->size = end - start;
    shown->state = state;
}

OUT_OF_LINE static void show_block(struct kmem_block *shown, struct block_row row,
                                   struct block *block)
{
    uint8_t state = block_intact(row.key, block) ? block_state(block) : BLOCK_DAMAGED;
    const struct record *record = state == BLOCK_USED ? record_in(block) : NULL;

    if (state == BLOCK_OWN && is_sampled_block(block_payload(block)))
        state = BLOCK_USED;
    if (record)
        show(shown, record->bytes.start, record->bytes.end,
             record_state(record) <= RECORD_CHANGING ? KMEM_USED : KMEM_CACHED);
    else
        show(shown, (uintptr_t)block_payload(block), (uintptr_t)row_next(row, block),
             state == BLOCK_USED     ? KMEM_USED
             : state == BLOCK_CACHED ? KMEM_CACHED
             : state == BLOCK_FREE   ? KMEM_FREE
             : state == BLOCK_OWN    ? KMEM_INTERNAL
                                     : KMEM_DAMAGED);
}

static void show_bare(struct kmem_block *shown, const struct extent *extent)
{
    enum bare_state state = ((const struct bare *)extent)->state;

    show(shown, extent->start, extent->end,
         state == BARE_USED     ? KMEM_USED
         : state == BARE_CACHED ? KMEM_CACHED
                                : KMEM_INTERNAL);
}

struct heap_walk {
    uintptr_t done; /* all below this has been shown */
    struct heap_cursor cursor;
    struct heap *heap; /* that the cursor is in, or NULL */
};

/* The cursor is at the next block, or before it if others have changed the heap. */
static bool step_in_segment(struct heap_walk *walk, const struct extent *segment,
                            struct kmem_block *shown)
{
    struct block_row row = segment_row(segment);
    struct block *block = walk->cursor.at;

    if (!block || block < row.first || block >= row.fence)
        block = row.first;
    for (size_t i = 0; i < WALK_STEP && (uintptr_t)block < walk->done && block < row.fence; i++)
        block = row_next(row, block);
    if (block == row.fence) {
        walk->done = segment->end;
        return false;
    }
    walk->cursor.at = block;
    walk->heap = heap_of(segment->zone);
    if ((uintptr_t)block < walk->done)
        return false;
    show_block(shown, row, block);
    walk->done = (uintptr_t)row_next(row, block);
    return true;
}

/* Returns whether it has something to show. */
static bool step_in(struct heap_walk *walk, const struct extent *extent, struct kmem_block *shown)
{
    uintptr_t from = greater(walk->done, window_base());

    if (extent->zone == ZONE_LOW && from < extent->start) {
        show(shown, from, extent->start, KMEM_GIVEN_BACK);
        walk->done = extent->start;
        return true;
    }
    if (extent->kind == EXTENT_SEGMENT)
        return step_in_segment(walk, extent, shown);
    from = walk->done;
    walk->done = extent->end;
    if (extent->kind != EXTENT_BARE || extent->start < from)
        return false;
    show_bare(shown, extent);
    return true;
}

OUT_OF_LINE void kmem_walk(bool (*visit)(const struct kmem_block *block, void *context),
                           void *context)
{
    const struct extent *extent;
    struct heap_walk walk;
    bool going = true;

    fill_bytes(&walk, 0, sizeof walk);
    take_lock();
    while (going && (extent = space_from(walk.done))) {
        struct kmem_block shown;
        bool found = step_in(&walk, extent, &shown);

        if (walk.heap)
            heap_watch(walk.heap, &walk.cursor);
        else
            walk.cursor.at = NULL;
        drop_lock();
        going = !found || visit(&shown, context);
        take_lock();
        if (walk.heap)
            heap_unwatch(&walk.cursor);
        walk.heap = NULL;
    }
    drop_lock();
}

SELDOM bool kmem_find(const void *address, struct kmem_block *shown)
{
    const struct mapping *mapping;
    const struct extent *extent;
    struct block_row row;
    uintptr_t wanted;
    bool found;

    take_lock();
    mapping = KMEM_DEBUG ? mapping_at((uintptr_t)address) : NULL;
    wanted = (uintptr_t)(mapping && mapping->owner ? mapping->owner : address);
    extent = space_at(wanted);
    row = row_holding(wanted);
    found = wanted >= (uintptr_t)row.first && wanted < (uintptr_t)row.fence;
    if (found)
        show_block(shown, row, row_locate(row, wanted, NULL));
    else if ((found = extent && extent->kind == EXTENT_BARE))
        show_bare(shown, extent);
    drop_lock();
    return found;
}

static bool count_if_live(const struct kmem_block *block, void *context)
{
    struct kmem_leaks *live = context;

    if (block->state == KMEM_USED) {
        live->blocks++;
        live->bytes += block->size;
    }
    return true;
}

struct kmem_leaks kmem_count_live(void)
{
    struct kmem_leaks live;

    live.blocks = live.bytes = 0;
    kmem_walk(count_if_live, &live);
    return live;
}
