/* Walking four-level page tables, and growing and pruning the tables themselves. */
#ifndef KMEM_WALK_H
#define KMEM_WALK_H

#include "../frame/frames.h"

/*
 * An entry that is not zero is occupied. One that is occupied but not present is on its way in or
 * out: no CPU can load it, and nobody else can take its place.
 */
#define ENTRY_PRESENT    ((uint64_t)1 << 0)
#define ENTRY_WRITE      ((uint64_t)1 << 1)
#define ENTRY_USER       ((uint64_t)1 << 2)
#define ENTRY_UNCACHED   ((uint64_t)3 << 3)
#define ENTRY_LARGE      ((uint64_t)1 << 7)
#define ENTRY_OURS       ((uint64_t)1 << 9) /* only tables that kmem made are ever freed */
#define ENTRY_FRAME      ((uint64_t)0x000ffffffffff000)
#define ENTRY_NO_EXECUTE ((uint64_t)1 << 63)
#define TABLE_ENTRIES    512

struct page_job;

/* Works on `count` entries of one table, each for `size` bytes from `job->virt` on. */
typedef int page_step(struct page_job *job, uint64_t *entry, size_t count, size_t size);

struct page_job {
    const struct kmem_tables *tables;
    uintptr_t virt;  /* how far the walk has come */
    uint64_t offset; /* a step's own: as a rule, from `virt` to its other address */
    uint64_t bits;   /* a step's own: as a rule, for the entries that it writes */
    unsigned depth;  /* the walk stops at this level; 0 is a page table's */
    bool create;     /* make the tables that are missing, and do not skip their range */
};

/* Calls `step` over the range, holding the lock for one table at a time. Stops at an error. */
INTERNAL int pages_visit(struct page_job *job, uintptr_t start, size_t len, page_step *step);
/* The entry at which translation of `virt` ends, and the bytes that it covers. Needs the lock. */
INTERNAL uint64_t *pages_lookup(const struct kmem_tables *tables, uintptr_t virt, size_t *size);
/* A zeroed frame, or KMEM_NO_FRAME. Needs the lock. */
INTERNAL uint64_t table_new(uint64_t limit);
/* Frees the empty tables over the range, if this context may flush. */
INTERNAL void tables_prune(const struct kmem_tables *tables, uintptr_t start, size_t len);

HOT_INLINE struct page_job page_job_for(const struct kmem_tables *tables, uint64_t offset,
                                        uint64_t bits)
{
    return (struct page_job){tables, 0, offset, bits, 0, false};
}

#endif
