/*
 * kmem_check: the address space, then the blocks, then everything that claims to list them. Each
 * list is followed no further than its count allows, so no damage can make this loop.
 */
#include "../debug/debug.h"
#include "../heap/check.h"
#include "../policy/damage.h"
#include "../policy/merge.h"

struct audit {
    struct kmem_report report;
    struct census small, large;
    size_t listed_units, listed_block_units;
};

static bool anything_was_lost(void)
{
    return small_heap.lost_blocks || item_notes.lost_items;
}

SELDOM static bool audit_segments(struct audit *audit)
{
    const struct extent *extent = space_find_fault();
    size_t backed = 0;

    if (extent)
        return check_failed(&audit->report, extent,
                            "the record of an address range was overwritten");
    for (extent = space_from(0); extent; extent = space_from(extent->end)) {
        struct census *census = zone_is_for_large(extent->zone) ? &audit->large : &audit->small;

        if (extent->kind == EXTENT_SEGMENT &&
            !check_row(segment_row(extent), census, &audit->report))
            return false;
        if (extent->kind == EXTENT_SEGMENT || extent->kind == EXTENT_BARE)
            backed += extent->end - extent->start;
    }
    if (backed != heap_totals.backed)
        return check_failed(&audit->report, &heap_totals, "a segment is missing");
    return check_bins(&small_heap, &audit->small, &audit->report) &&
           (!large_heap || check_bins(large_heap, &audit->large, &audit->report));
}

static bool link_is_damaged(struct audit *audit, const struct cached *item)
{
    diagnose_damage(&audit->report, row_holding((uintptr_t)item), (uintptr_t)item);
    return false;
}

/*
 * With `count` as NO_SIZE, its length is not known. The first link of a chain in the depot has a
 * guard of another kind, which has been checked.
 */
OUT_OF_LINE static bool audit_chain(struct audit *audit, size_t list, const struct cached *head,
                                    size_t count, bool in_depot)
{
    const struct cached *item = head;
    size_t units = list_item_units(list), seen = 0;

    for (; item && seen < lesser(count, heap_totals.backed / UNIT); item = item->next, seen++) {
        const struct block *block = block_of(item);

        if (!(in_depot && item == head) && !cached_intact(item))
            return link_is_damaged(audit, item);
        if (list < BLOCK_LISTS && (block_state(block) != BLOCK_CACHED || block->units != units))
            return anything_was_lost() ||
                   check_failed(&audit->report, item,
                                "a quick list holds a block that does not belong");
    }
    audit->listed_units += seen * units;
    audit->listed_block_units += list < BLOCK_LISTS ? seen * units : 0;
    return (!item && (count == NO_SIZE || seen == count)) ||
           check_failed(&audit->report, item, "a quick list and its count disagree");
}

SELDOM static bool audit_depot(struct audit *audit)
{
    size_t bytes = 0;

    for (size_t list = 0; list < LIST_COUNT; list++) {
        for (const struct cached *head = depot_top(list); head; head = head->below) {
            size_t count = depot_chain_length(head);

            if (!count)
                return link_is_damaged(audit, head);
            bytes += count * list_item_units(list) * UNIT;
            if (bytes > depot_bytes())
                return check_failed(&audit->report, head, "the depot and its count disagree");
            if (!audit_chain(audit, list, head, count, true))
                return false;
        }
    }
    return true;
}

SELDOM static bool audit_cache(struct audit *audit, const struct cpu_cache *cache)
{
    audit->listed_units = 0;
    for (size_t list = 0; list < LIST_COUNT; list++)
        if (cache->head[list] &&
            !audit_chain(audit, list, cache->head[list],
                         list < BLOCK_LISTS ? NO_SIZE : cache->objects[list - BLOCK_LISTS], false))
            return false;
    for (const struct parcel *parcel = cache->parcels;
         parcel < cache->parcels + cache->parcel_count; parcel++)
        if (!audit_chain(audit, parcel->list, parcel->head, parcel->count, false))
            return false;
    return anything_was_lost() || audit->listed_units * UNIT == lists_bytes(cache) ||
           check_failed(&audit->report, cache, "a quick list and its count disagree");
}

/* Another CPU's lists change without the lock, so they are neither followed nor counted. */
SELDOM static bool audit_lists(struct audit *audit, const struct cpu_cache *own)
{
    bool counted_all = !anything_was_lost() && !merge_notes.orphan_bytes;
    struct cpu_cursor cursor;

    for (const struct cpu_cache *cache = &shared_cache; cache;
         cache = cache_after(cache, &cursor)) {
        if (cache != own && cache != &shared_cache)
            counted_all &= !cache->allowance.units;
        else if (!audit_cache(audit, cache))
            return false;
    }
    return !counted_all || audit->listed_block_units == audit->small.cached_units ||
           check_failed(&audit->report, own, "the quick lists and the cached blocks disagree");
}

static bool audit_record(struct record *record, void *report)
{
    enum record_state state = record_state(record);

    return (state != RECORD_LIVE && state != RECORD_QUARANTINED) ||
           poison_intact(record, state == RECORD_LIVE, report);
}

SELDOM int kmem_check(void)
{
    const struct cpu_cache *own;
    struct audit audit;
    lock_token token;
    bool whole;

    fill_bytes(&audit, 0, sizeof audit);
    take_lock();
    own = cache_enter(&token);
    whole = (!KMEM_DEBUG || space_find_fault() || each_record(audit_record, &audit.report)) &&
            audit_segments(&audit) && audit_depot(&audit) && audit_lists(&audit, own) &&
            (!upcalls.check_pools || upcalls.check_pools(&audit.report));
    cache_leave(&token);
    if (whole)
        drop_lock();
    else
        unlock_and_send(&audit.report, CALL_SITE);
    return whole ? KMEM_OK : KMEM_ERR_DAMAGED;
}
