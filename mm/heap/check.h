/* Proving a heap whole. Each call needs the lock, and on a fault fills the report and gives false.
 */
#ifndef KMEM_CHECK_H
#define KMEM_CHECK_H

#include "diagnose.h"

/* What a walk of the blocks found, for the bins and lists to agree with. */
struct census {
    size_t free_blocks, free_units, cached_units;
};

INTERNAL bool check_run(struct block_run run, struct census *census, struct kmem_report *report);
INTERNAL bool check_bins(const struct heap *heap, const struct census *census,
                         struct kmem_report *report);
/* Always false. */
INTERNAL bool check_failed(struct kmem_report *report, const void *address, const char *detail);

/* Unoptimised, clang turns an initialiser that is all zeros into a call to memset. */
HOT_INLINE struct census empty_census(void)
{
    struct census census;

    fill_bytes(&census, 0, sizeof census);
    return census;
}

#endif
