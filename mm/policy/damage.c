#include "damage.h"
#include "../port/upcalls.h"
#include "request.h"

/* The innermost reach of the holes in each zone of the window. */
static struct {
    uintptr_t low_end, high_start;
    struct page_range source; /* around all that a source has had back */
} holes;

void note_hole(enum zone zone, struct page_range pages)
{
    if (!zone_is_in_window(zone))
        range_widen(&holes.source, pages);
    else if (zone == ZONE_LOW)
        holes.low_end = greater(holes.low_end, pages.end);
    else if (pages.start - 1 < holes.high_start - 1)
        holes.high_start = pages.start;
}

SELDOM bool is_in_hole(uintptr_t address)
{
    if (!in_window(address))
        return address >= holes.source.start && address < holes.source.end && !space_at(address);
    return !space_at(address) && (address < holes.low_end || address > holes.high_start - 1);
}

SELDOM void unlock_and_send(struct kmem_report *report, uintptr_t site)
{
    if (KMEM_DEBUG && upcalls.add_history)
        upcalls.add_history(report);
    drop_lock();
    report_send(report, site);
}

SELDOM void unlock_and_refuse(const void *p, size_t offset, uintptr_t site)
{
    uintptr_t address = (uintptr_t)p;
    const struct extent *extent = space_at(address);
    struct kmem_report report;

    diagnose_pointer(&report, row_holding(address), p, offset);
    if (extent && extent->kind == EXTENT_BARE) {
        report.block = (void *)extent->start;
        report.size = extent->end - extent->start;
        report.kind = report.block == p ? KMEM_DOUBLE_FREE : KMEM_INVALID_FREE;
        report.detail = report.block == p ? "it is already free" : "not the start of a block";
    } else if (address % UNIT == 0 && elastic && elastic->is_in_hole(address)) {
        report.kind = KMEM_DOUBLE_FREE;
        report.detail = "its pages have been given back";
    }
    unlock_and_send(&report, site);
}

SELDOM static void unlock_and_send_damage(uintptr_t site)
{
    struct heap *heap = large_heap && large_heap->damage ? large_heap : &small_heap;
    struct kmem_report report;

    if (!heap->damage) {
        heap->damage = item_notes.damage;
        item_notes.damage = 0;
    }
    diagnose_heap(&report, heap, row_holding(heap->damage));
    unlock_and_send(&report, site);
}

OUT_OF_LINE void unlock_and_report(uintptr_t site)
{
    if (RARELY(small_heap.damage | item_notes.damage) || RARELY(large_heap && large_heap->damage))
        unlock_and_send_damage(site);
    else
        drop_lock_inline();
}
