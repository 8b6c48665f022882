/* Where a report's block was allocated and freed. */
#include "debug.h"

static struct record epitaphs[KMEM_DEBUG ? 64 : 1];
static size_t epitaph_count;

SELDOM void describe_record(struct kmem_report *report, const struct record *record)
{
    report->block = (void *)record->bytes.start;
    report->size = record_size(record);
    trace_finish(&report->allocated, &record->allocated);
    if (record_state(record) != RECORD_LIVE)
        trace_finish(&report->freed, &record->freed);
}

void epitaph_add(const struct record *record)
{
    struct record *copy = &epitaphs[epitaph_count++ % LENGTH_OF(epitaphs)];

    copy_bytes(copy, record, sizeof *copy);
    /* Inverted, or a leak scan of kmem's own data would take them for pointers. */
    copy->bytes.start = ~record->bytes.start;
    copy->bytes.end = ~record->bytes.end;
}

void describe_epitaph(struct kmem_report *report)
{
    for (size_t age = 1; age <= lesser(epitaph_count, LENGTH_OF(epitaphs)); age++) {
        const struct record *copy = &epitaphs[(epitaph_count - age) % LENGTH_OF(epitaphs)];

        if (report->address >= ~copy->bytes.start && report->address < ~copy->bytes.end) {
            describe_record(report, copy);
            report->block = (void *)~copy->bytes.start;
            report->size = -report->size;
            return;
        }
    }
}

/* So far the report names a payload of the heap's, which may begin with a record. */
SELDOM void add_history(struct kmem_report *report)
{
    bool may_have_record = !report->allocated.pc[0] && report->size >= sizeof(struct record) &&
                           segment_at((uintptr_t)report->block);
    const struct record *record = may_have_record ? record_in(block_of(report->block)) : NULL;

    if (record)
        describe_record(report, record);
    if ((report->kind == KMEM_DOUBLE_FREE || report->kind == KMEM_USE_AFTER_FREE) &&
        !report->freed.pc[0])
        describe_epitaph(report);
}
