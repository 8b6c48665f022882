/* A page fault in the window: back a lazy page, or say what went wrong. */
#include "../heap/mapping.h"

#define FAULT_PRESENT 1 /* in the error code: the page was there, and refused the access */

/* A page whose bit is set is there, or on its way from another CPU. */
static bool back_lazy_page(struct mapping *mapping, uintptr_t address, lock_token *token)
{
    size_t page = (address - mapping->start) / KMEM_PAGE;
    uint64_t *word = &mapping->backed[page / 64];
    bool mapped;

    if (*word & only_bit(page))
        return true;
    *word |= only_bit(page);
    mapping->users++;
    mapped = space_map(floor_to(address, KMEM_PAGE), KMEM_PAGE, mapping->flags, token);
    mapping->users--;
    if (mapped)
        space.mapped += KMEM_PAGE;
    else
        *word &= ~only_bit(page);
    return mapped;
}

SELDOM static void explain_mapping_fault(struct kmem_report *report, const struct mapping *mapping)
{
    const struct record *owner = KMEM_DEBUG ? mapping->owner : NULL;

    report->block = (void *)mapping->start;
    report->size = mapping->len;
    if (owner)
        describe_record(report, owner);
    if (mapping->dead || (owner && record_state(owner) != RECORD_LIVE)) {
        report->kind = KMEM_USE_AFTER_FREE;
        report->detail = "its pages are unmapped";
    } else if (report->address - mapping->start >= mapping->len) {
        report->kind = report->address < mapping->start ? KMEM_UNDERFLOW : KMEM_OVERFLOW;
        report->detail = "this is its guard page";
    }
}

SELDOM static void explain_fault(struct kmem_report *report, uintptr_t address)
{
    const struct mapping *mapping = mapping_at(address);
    struct block_run run = run_holding(address),
                     below = run_holding(floor_to(address, KMEM_PAGE) - 1);
    /* Just past a segment, an overflow is likelier than a stale pointer into the hole. */
    bool ran_off = below.first && address % KMEM_PAGE < UNIT;

    report_begin(report, KMEM_BAD_ACCESS, address, "the page does not allow it");
    if (mapping) {
        explain_mapping_fault(report, mapping);
    } else if (run.first) {
        describe_block(report, run, run_locate(run, address, NULL));
    } else if (address < space.high_water && !extent_at(space.low, address) && !ran_off) {
        report->kind = KMEM_USE_AFTER_FREE;
        report->detail = "the page was freed and given back";
        if (KMEM_DEBUG)
            describe_epitaph(report);
    } else if (below.first) {
        report->kind = KMEM_OVERFLOW;
        report->detail = "this is past the end of the heap";
        describe_block(report, below, run_locate(below, (uintptr_t)below.fence - 1, NULL));
    } else if (!extent_at(space.low, address)) {
        report->detail = "nothing is allocated there";
    }
}

bool kmem_page_fault(uintptr_t address, uint64_t error_code)
{
    struct kmem_report report;

    if (!in_window(address))
        return false;
    for (unsigned attempt = 0;; attempt++) {
        lock_token token = KMEM_LOCK();
        struct mapping *mapping = mapping_at(address);
        bool lazy = mapping && (mapping->flags & KMEM_LAZY) && !mapping->dead &&
                    !(error_code & FAULT_PRESENT) && address - mapping->start < mapping->len;

        if (lazy && back_lazy_page(mapping, address, &token)) {
            KMEM_UNLOCK(token);
            return true;
        }
        explain_fault(&report, address);
        KMEM_UNLOCK(token);
        if (!lazy)
            break;
        report.kind = KMEM_OUT_OF_MEMORY;
        report.detail = "no frame is left for this lazy page";
        if (!reclaim(KMEM_PAGE, attempt, CALL_SITE))
            break;
    }
    report_send(&report, CALL_SITE);
    return false;
}
