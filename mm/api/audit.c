/* kmem_check: the address space, then the blocks, then everything that claims to list them. */
#include "../debug/debug.h"
#include "pool.h"

SELDOM static bool audit_segments(struct census *census, struct kmem_report *report)
{
    const struct extent *trees[] = {space.low, space.mappings, space.regions};
    size_t backed = 0;

    for (size_t i = 0; i < LENGTH_OF(trees); i++) {
        const struct extent *fault = extent_find_fault(trees[i]);

        if (fault)
            return check_failed(report, fault, "the record of an address range was overwritten");
    }
    for (struct extent *segment = segment_from(0); segment; segment = segment_from(segment->end)) {
        if (!check_run(segment_blocks(segment), census, report))
            return false;
        backed += segment->end - segment->start;
    }
    return backed == segments.backed || check_failed(report, &segments, "a segment is missing");
}

OUT_OF_LINE static bool audit_chain(size_t index, const struct cached *item, size_t count,
                                    struct kmem_report *report)
{
    for (; item && count; item = item->next, count--) {
        const struct block *block = block_of(item);

        if (!cached_intact(item)) {
            diagnose_damage(report, run_holding((uintptr_t)item), (uintptr_t)item);
            return false;
        }
        if (index < BLOCK_LISTS && (block_state(block) != BLOCK_CACHED || block->units != index))
            return main_heap.scarred ||
                   check_failed(report, item, "a quick list holds a block that does not belong");
    }
    return (!item && !count) || check_failed(report, item, "a quick list and its count disagree");
}

/* Another CPU's lists change without the lock, so they are neither followed nor counted. */
SELDOM static bool audit_lists(const struct cpu_cache *own, const struct census *census,
                               struct kmem_report *report)
{
    size_t units = 0;
    bool counted_all = !main_heap.scarred;

    for (const struct cpu_cache *cache = &shared_cache; cache; cache = cache->next) {
        bool readable = cache == own || cache == &shared_cache;

        counted_all &= readable || !cache->granted;
        for (size_t index = 0; readable && index < LIST_COUNT; index++) {
            if (!audit_chain(index, cache->head[index], list_length(cache, index), report))
                return false;
            units += index < BLOCK_LISTS ? index * list_length(cache, index) : 0;
        }
    }
    for (size_t index = 0; index < LIST_COUNT; index++) {
        for (size_t at = depot.top[index]; at; at = depot.chains[at].below) {
            if (!audit_chain(index, depot.chains[at].head, depot.chains[at].count, report))
                return false;
            units += index < BLOCK_LISTS ? index * depot.chains[at].count : 0;
        }
    }
    return !counted_all || units == census->cached_units ||
           check_failed(report, &depot, "the quick lists and the cached blocks disagree");
}

static bool audit_record(struct record *record, void *report)
{
    enum record_state state = record_state(record);

    return (state != RECORD_LIVE && state != RECORD_QUARANTINED) ||
           poison_intact(record, state == RECORD_LIVE, report);
}

SELDOM int kmem_check(void)
{
    lock_token token = KMEM_LOCK(), cpu;
    const struct cpu_cache *own = cache_enter(&cpu);
    struct census census = empty_census();
    struct kmem_report report;
    bool whole = (!KMEM_DEBUG || each_record(audit_record, &report)) &&
                 audit_segments(&census, &report) && check_bins(&main_heap, &census, &report) &&
                 audit_lists(own, &census, &report) && check_pools(&report);

    cache_leave(&cpu);
    KMEM_UNLOCK(token);
    if (!whole)
        report_send(&report, CALL_SITE);
    return whole ? KMEM_OK : KMEM_ERR_DAMAGED;
}
