/* The allocation calls under KMEM_DEBUG. Without it, nothing here is reachable. */
#ifndef KMEM_DEBUG_H
#define KMEM_DEBUG_H

#include "../policy/alloc.h"
#include "../policy/mapping.h"
#include "record.h"

/* A flag: the block will replace another, so it is neither recorded nor made to fail. */
#define DEBUG_FOR_MOVE (1U << 31)

/* ---- Without the lock. `pool` is a pool's count of live objects, or NULL. ---- */

INTERNAL void *debug_alloc_plain(size_t size, uintptr_t site);
INTERNAL void *debug_alloc_any(size_t size, size_t align, unsigned flags, size_t *pool,
                               uintptr_t site);
INTERNAL void debug_free(void *p, size_t *pool, uintptr_t site);
/* The size that was asked for, or SIZE_MAX after a report. */
INTERNAL size_t debug_size(const void *p, uintptr_t site);
/* The record of the block that starts at `p`, in any state, or NULL. */
INTERNAL struct record *debug_record(const void *p);
/* These two take live blocks. */
INTERNAL bool debug_resize(void *p, size_t size, unsigned ways, uintptr_t site);
INTERNAL void debug_note_move(void *to, void *from);

HOT_INLINE void *debug_alloc(size_t size, size_t align, unsigned flags, size_t *pool,
                             uintptr_t site)
{
    return align <= UNIT && !flags && !pool ? debug_alloc_plain(size, site)
                                            : debug_alloc_any(size, align, flags, pool, site);
}

/* history.c. All but the first need the lock. */
INTERNAL void describe_record(struct kmem_report *report, const struct record *record);
/* A large block's record goes back with its pages, so a copy of the last few is kept. */
INTERNAL void epitaph_add(const struct record *record);
INTERNAL void describe_epitaph(struct kmem_report *report);
INTERNAL void add_history(struct kmem_report *report);

/* inject.c */
/* Whether an allocation may have to fail, be guarded, be recorded or be indexed. */
INTERNAL bool debug_any_switch(void);
/* With the lock, after a change to any of those. */
INTERNAL void debug_review_switches(void);
INTERNAL bool debug_should_fail(void);
INTERNAL bool debug_should_guard(void);
/* Writes a line of the trace, if one is being recorded. */
INTERNAL void debug_note(char operation, const struct record *record);
INTERNAL uint64_t debug_next_serial(void);
/* The same without using it up, so that CPUs do not fight over the counter. */
INTERNAL uint64_t debug_shared_serial(void);
INTERNAL uint64_t last_checkpoint(void);

/* poison.c */
/* What is poisoned, or the user's: from the first red zone to the end of the second. */
INTERNAL struct page_range record_span(const struct record *record);
/* Of a live block with no guard page. */
INTERNAL bool red_zones_are_poison(const struct record *record);
/* False, with the report filled in, if a byte that should be poison is not. */
INTERNAL bool poison_intact(const struct record *record, bool live, struct kmem_report *report);
INTERNAL void guard_pages_drop(struct mapping *mapping, uintptr_t site);
INTERNAL void quarantine_add(struct record *record, uintptr_t site);
INTERNAL void quarantine_flush(uintptr_t site);
INTERNAL size_t quarantine_bytes(void);

/* ---- index.c, with the lock: the live blocks by address ---- */

struct block_index {
    struct extent *tree;
    bool kept; /* up to date, for the sanitizer */
};

INTERNAL struct block_index live_index;

INTERNAL void index_build(void);
INTERNAL void index_add(struct record *record);
INTERNAL void index_remove(struct record *record);
/* Calls `visit` on each sealed record in address order, until it returns false. */
INTERNAL bool each_record(bool (*visit)(struct record *record, void *context), void *context);

HOT_INLINE struct record *record_of_node(struct extent *node)
{
    return CONTAINER_OF(node, struct record, bytes);
}

#endif
