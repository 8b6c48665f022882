/* From a bad address to a report. These walk the blocks, so they are slow, and need the lock. */
#ifndef KMEM_DIAGNOSE_H
#define KMEM_DIAGNOSE_H

#include "segments.h"
#include "../port/report.h"
#include "record.h"

/* The next block in the run. Past a damaged header, the next that looks real. */
INTERNAL struct block *run_next(struct block_run run, const struct block *block);
/* The block that holds `address`; the fence if none does. `before` may be NULL. */
INTERNAL struct block *run_locate(struct block_run run, uintptr_t address, struct block **before);
/* The segment's blocks, or a run of NULLs. */
INTERNAL struct block_run run_holding(uintptr_t address);

INTERNAL void describe_record(struct kmem_report *report, const struct record *record);
INTERNAL void describe_block(struct kmem_report *report, struct block_run run, struct block *block);
/* A large block's record goes back with its pages, so a copy of the last few is kept. */
INTERNAL void epitaph_add(const struct record *record);
INTERNAL void describe_epitaph(struct kmem_report *report);
/* Why `p` is no live block. Its header would be `offset` bytes before it. */
INTERNAL void diagnose_pointer(struct kmem_report *report, struct block_run run, const void *p,
                               size_t offset);
/* What a failed check at `address`, in a header, link or footer, means. Returns the block. */
INTERNAL struct block *diagnose_damage(struct kmem_report *report, struct block_run run,
                                       uintptr_t address);

/* Reports `heap->damage`, and lets go of the lock. */
INTERNAL void report_damage(struct heap *heap, struct block_run run, lock_token token,
                            uintptr_t site);
/* Reports a bad pointer that was meant for the main heap. Takes the lock itself. */
INTERNAL void report_pointer(const void *p, size_t offset, uintptr_t site);

HOT_INLINE void unlock_and_report(lock_token token, uintptr_t site)
{
    if (RARELY(main_heap.damage))
        report_damage(&main_heap, run_holding(main_heap.damage), token, site);
    else
        KMEM_UNLOCK(token);
}

#endif
