#include "diagnose.h"

static bool fits_in_row(struct block_row row, const struct block *block)
{
    return block->units >= MIN_UNITS && block->units <= units_between(block, row.fence);
}

SELDOM static bool looks_real(tag_key key, const struct block *block)
{
    return block_is_real(key, block);
}

SELDOM static struct block *next_after_damage(struct block_row row, const struct block *block)
{
    struct block *next = block_plus(block, MIN_UNITS);

    while (next < row.fence && !(looks_real(row.key, next) && fits_in_row(row, next)))
        next = block_plus(next, 1);
    return next < row.fence ? next : row.fence;
}

OUT_OF_LINE struct block *row_next(struct block_row row, const struct block *block)
{
    return USUALLY(block_intact(row.key, block) && fits_in_row(row, block))
               ? block_right(block)
               : next_after_damage(row, block);
}

SELDOM struct block *row_locate(struct block_row row, uintptr_t address, struct block **before)
{
    struct block *block = row.first, *previous = NULL;

    while (block < row.fence) {
        struct block *next = row_next(row, block);

        if (address < (uintptr_t)next)
            break;
        previous = block;
        block = next;
    }
    if (before)
        *before = previous;
    return block;
}

SELDOM void describe_block(struct kmem_report *report, struct block_row row, struct block *block)
{
    if (!block || block == row.fence)
        return;
    report->block = block_payload(block);
    report->size = (uintptr_t)row_next(row, block) - (uintptr_t)report->block;
}

/* An overflow reaches the size first, and an underflow reaches it last. */
SELDOM static void diagnose_header(struct kmem_report *report, struct block_row row,
                                   struct block *block, struct block *before)
{
    bool overflowed = before && block_state(before) != BLOCK_FREE &&
                      !(fits_in_row(row, block) && looks_real(row.key, block_right(block)));

    report_begin(report, overflowed ? KMEM_OVERFLOW : KMEM_UNDERFLOW, (uintptr_t)block,
                 overflowed ? "the header after it was overwritten" : "its header was overwritten");
    describe_block(report, row, overflowed ? before : block);
}

SELDOM struct block *diagnose_damage(struct kmem_report *report, struct block_row row,
                                     uintptr_t address)
{
    struct block *before, *block = row_locate(row, address, &before);

    if (address == (uintptr_t)block || !block_intact(row.key, block)) {
        diagnose_header(report, row, block, before);
    } else if (block_state(block) == BLOCK_USED) { /* a footer was looked for in a live block */
        diagnose_header(report, row, block_right(block), NULL);
        return NULL;
    } else {
        report_begin(report, KMEM_USE_AFTER_FREE, address, "a list link or footer was overwritten");
        describe_block(report, row, block);
    }
    return block;
}

SELDOM void diagnose_pointer(struct kmem_report *report, struct block_row row, const void *p,
                             size_t offset)
{
    uintptr_t address = (uintptr_t)p;
    struct block *header = (struct block *)(address - offset), *block, *before;

    report_begin(report, KMEM_INVALID_FREE, address, "not in the heap");
    if (!row.first)
        return;
    block = row_locate(row, address - 1, &before);
    if (header == block && (block_state(block) == BLOCK_DAMAGED || !looks_real(row.key, block))) {
        diagnose_header(report, row, block, before);
        return;
    }
    report->detail = "not the start of a block";
    describe_block(report, row, block);
    if (address % UNIT)
        return;
    if (header >= row.first && block_is(row.key, header, BLOCK_MERGED)) {
        report->block = block_payload(header);
        report->size =
            lesser(block_usable(header), (uintptr_t)row.fence - (uintptr_t)report->block);
    } else if (block_state(block) != BLOCK_FREE &&
               (header != block || block_state(block) != BLOCK_CACHED)) {
        return;
    }
    report->kind = KMEM_DOUBLE_FREE;
    report->detail = "it is already free";
}

SELDOM void diagnose_heap(struct kmem_report *report, struct heap *heap, struct block_row row)
{
    struct block *block = NULL;

    if (row.first)
        block = diagnose_damage(report, row, heap->damage);
    else /* the pages have gone back since */
        report_begin(report, KMEM_CORRUPTION, heap->damage, "a tag was overwritten");
    if (block && block_state(block) == BLOCK_FREE)
        heap_condemn(heap, block, block);
    heap->damage = 0;
}
