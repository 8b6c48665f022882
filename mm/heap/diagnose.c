#include "diagnose.h"

static bool fits_in_run(struct block_run run, const struct block *block)
{
    return block->units >= MIN_UNITS && block->units <= units_between(block, run.fence);
}

OUT_OF_LINE struct block *run_next(struct block_run run, const struct block *block)
{
    struct block *next = block_plus(block, MIN_UNITS);

    if (block_intact(block) && fits_in_run(run, block))
        return block_right(block);
    while (next < run.fence && !(block_is_real(next) && fits_in_run(run, next)))
        next = block_plus(next, 1);
    return next < run.fence ? next : run.fence;
}

SELDOM struct block *run_locate(struct block_run run, uintptr_t address, struct block **before)
{
    struct block *block = run.first, *previous = NULL;

    while (block < run.fence) {
        struct block *next = run_next(run, block);

        if (address < (uintptr_t)next)
            break;
        previous = block;
        block = next;
    }
    if (before)
        *before = previous;
    return block;
}

SELDOM struct block_run run_holding(uintptr_t address)
{
    const struct extent *segment = segment_at(address);

    return segment ? segment_blocks(segment) : (struct block_run){NULL, NULL};
}

SELDOM void describe_record(struct kmem_report *report, const struct record *record)
{
    report->block = (void *)record->bytes.start;
    report->size = record_size(record);
    copy_bytes(&report->allocated, &record->allocated, sizeof report->allocated);
    if (record_state(record) != RECORD_LIVE)
        copy_bytes(&report->freed, &record->freed, sizeof report->freed);
}

SELDOM void describe_block(struct kmem_report *report, struct block_run run, struct block *block)
{
    if (!block || block == run.fence)
        return;
    report->block = block_payload(block);
    report->size = (uintptr_t)run_next(run, block) - (uintptr_t)report->block;
    if (report->size >= sizeof(struct record) && record_in(block))
        describe_record(report, record_in(block));
}

static struct record epitaphs[KMEM_DEBUG ? 64 : 1];
static size_t epitaph_count;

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

/* An overflow reaches the size first, and an underflow reaches it last. */
SELDOM static void diagnose_header(struct kmem_report *report, struct block_run run,
                                   struct block *block, struct block *before)
{
    bool size_survives =
        block != run.fence && fits_in_run(run, block) && block_is_real(block_right(block));
    bool could_overflow = before && block_state(before) != BLOCK_FREE;

    if (size_survives || !could_overflow) {
        report_begin(report, KMEM_UNDERFLOW, (uintptr_t)block, "its header was overwritten");
        describe_block(report, run, block);
    } else {
        report_begin(report, KMEM_OVERFLOW, (uintptr_t)block,
                     "the header after it was overwritten");
        describe_block(report, run, before);
    }
}

SELDOM struct block *diagnose_damage(struct kmem_report *report, struct block_run run,
                                     uintptr_t address)
{
    struct block *before, *block = run_locate(run, address, &before);

    if (address == (uintptr_t)block || !block_intact(block)) {
        diagnose_header(report, run, block, before);
    } else if (block_state(block) == BLOCK_USED) { /* a footer was looked for in a live block */
        diagnose_header(report, run, block_right(block), NULL);
        return NULL;
    } else {
        report_begin(report, KMEM_USE_AFTER_FREE, address, "a list link or footer was overwritten");
        describe_block(report, run, block);
    }
    return block;
}

SELDOM void diagnose_pointer(struct kmem_report *report, struct block_run run, const void *p,
                             size_t offset)
{
    uintptr_t address = (uintptr_t)p;
    struct block *header = (struct block *)(address - offset), *block, *before;
    bool aligned = address % UNIT == 0, inside = (uintptr_t)header >= (uintptr_t)run.first;

    report_begin(report, KMEM_INVALID_FREE, address, "not in the heap");
    if (!run.first)
        return;
    block = run_locate(run, address - 1, &before);
    if (header == block && (!block_is_real(block) || block_state(block) == BLOCK_DAMAGED)) {
        diagnose_header(report, run, block, before);
        return;
    }
    report->detail = "not the start of a block";
    describe_block(report, run, block);
    if (aligned && inside && header != block && block_is(header, BLOCK_MERGED)) {
        report->block = p;
        report->size = block_usable(header);
        if (report->size <= (uintptr_t)run.fence - (uintptr_t)header && record_in(header))
            describe_record(report, record_in(header));
    } else if (!aligned || (block_state(block) != BLOCK_FREE &&
                            (header != block || block_state(block) != BLOCK_CACHED))) {
        return;
    }
    report->kind = KMEM_DOUBLE_FREE;
    report->detail = "it is already free";
}

SELDOM void report_damage(struct heap *heap, struct block_run run, lock_token token, uintptr_t site)
{
    struct kmem_report report;
    struct block *block = NULL;

    if (run.first)
        block = diagnose_damage(&report, run, heap->damage);
    else /* the pages have gone back since */
        report_begin(&report, KMEM_CORRUPTION, heap->damage, "a tag was overwritten");
    if (block && block_state(block) == BLOCK_FREE)
        heap_condemn(heap, block, block);
    heap->damage = 0;
    KMEM_UNLOCK(token);
    report_send(&report, site);
}

SELDOM void report_pointer(const void *p, size_t offset, uintptr_t site)
{
    uintptr_t address = (uintptr_t)p;
    lock_token token = KMEM_LOCK();
    struct kmem_report report;

    diagnose_pointer(&report, run_holding(address), p, offset);
    if (address % UNIT == 0 && address > space.base && address < space.high_water &&
        !extent_at(space.low, address)) {
        report.kind = KMEM_DOUBLE_FREE;
        report.detail = "its pages have been given back";
    }
    if (KMEM_DEBUG && report.kind == KMEM_DOUBLE_FREE && !report.freed.pc[0])
        describe_epitaph(&report);
    KMEM_UNLOCK(token);
    report_send(&report, site);
}
