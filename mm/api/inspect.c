/* Statistics, and walking the main heap. */
#include "../debug/debug.h"

SELDOM struct kmem_stats kmem_stats(void)
{
    lock_token token = KMEM_LOCK();
    struct kmem_stats stats;

    heap_fill_stats(&main_heap, &stats);
    stats.cached = depot.bytes + (KMEM_DEBUG ? quarantine_bytes() : 0);
    for (const struct cpu_cache *cache = &shared_cache; cache; cache = cache->next)
        stats.cached += quick_bytes(cache, SIZE_MAX);
    stats.backed = segments.backed;
    stats.peak = segments.peak;
    stats.overhead = segments.count * SEGMENT_OVERHEAD;
    /* A block that passes between two CPUs while their lists are read may be counted on both. */
    stats.cached = lesser(stats.cached, stats.backed - stats.overhead - stats.free);
    stats.in_use = stats.backed - stats.overhead - stats.free - stats.cached;
    stats.mapped = space.mapped;
    stats.idle_limit = idle.limit;
    stats.map_calls = space.map_calls;
    stats.unmap_calls = space.unmap_calls;
    KMEM_UNLOCK(token);
    return stats;
}

OUT_OF_LINE static struct kmem_block present(struct block_run run, struct block *block)
{
    struct kmem_block shown = {block_payload(block), 0, KMEM_DAMAGED};
    uint8_t state = block_intact(block) ? block_state(block) : BLOCK_DAMAGED;
    const struct record *record = state == BLOCK_USED ? record_in(block) : NULL;

    shown.size = (uintptr_t)run_next(run, block) - (uintptr_t)shown.address;
    if (record)
        return (struct kmem_block){(void *)record->bytes.start, record_size(record),
                                   record_state(record) <= RECORD_CHANGING ? KMEM_USED
                                                                           : KMEM_CACHED};
    if (state == BLOCK_USED)
        shown.state = KMEM_USED;
    else if (state == BLOCK_CACHED)
        shown.state = KMEM_CACHED;
    else if (state == BLOCK_FREE)
        shown.state = KMEM_FREE;
    else if (state == BLOCK_OWN)
        shown.state = KMEM_INTERNAL;
    return shown;
}

/* The first block at or after `cursor`, which was a block's address when the lock was last held. */
static struct block *resume(struct block_run run, uintptr_t cursor)
{
    struct block *block = (struct block *)cursor;

    if (block <= run.first)
        return run.first;
    if (cursor % UNIT == HEADER && block_is_real(block))
        return block;
    block = run_locate(run, cursor, NULL);
    return (uintptr_t)block < cursor && block < run.fence ? run_next(run, block) : block;
}

static bool walk_step(uintptr_t *cursor, struct kmem_block *shown)
{
    for (;;) {
        const struct extent *low = extent_from(space.low, *cursor);
        const struct extent *region = extent_from(space.regions, *cursor);
        const struct extent *extent = !low || (region && region->start < low->start) ? region : low;
        uintptr_t from = greater(*cursor, space.base);

        if (!extent)
            return false;
        if (extent == low && from < low->start) {
            *shown = (struct kmem_block){(void *)from, low->start - from, KMEM_GIVEN_BACK};
            *cursor = low->start;
            return true;
        }
        if (extent->kind == EXTENT_SEGMENT) {
            struct block_run run = segment_blocks(extent);
            struct block *block = resume(run, *cursor);

            if (block < run.fence) {
                *shown = present(run, block);
                *cursor = (uintptr_t)run_next(run, block);
                return true;
            }
        }
        *cursor = extent->end;
    }
}

OUT_OF_LINE void kmem_walk(bool (*visit)(const struct kmem_block *block, void *context),
                           void *context)
{
    struct kmem_block shown;
    uintptr_t cursor = 0;
    bool found;

    do {
        lock_token token = KMEM_LOCK();

        found = walk_step(&cursor, &shown);
        KMEM_UNLOCK(token);
    } while (found && visit(&shown, context));
}

SELDOM bool kmem_find(const void *address, struct kmem_block *shown)
{
    lock_token token = KMEM_LOCK();
    const struct mapping *mapping = KMEM_DEBUG ? mapping_at((uintptr_t)address) : NULL;
    uintptr_t wanted = (uintptr_t)(mapping && mapping->owner ? mapping->owner : address);
    struct block_run run = run_holding(wanted);
    bool found = wanted >= (uintptr_t)run.first && wanted < (uintptr_t)run.fence;

    if (found)
        *shown = present(run, run_locate(run, wanted, NULL));
    KMEM_UNLOCK(token);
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
    struct kmem_leaks live = {0, 0};

    kmem_walk(count_if_live, &live);
    return live;
}
