/* A pass over the main heap's free blocks, from the largest bin down, that lets go of the lock. */
#ifndef KMEM_SWEEP_H
#define KMEM_SWEEP_H

#include "segments.h"

struct sweep {
    unsigned bin, lowest_bin;
    struct free_block *next;
    size_t visited, most; /* blocks come and go meanwhile, so the pass has a limit */
};

INTERNAL struct sweep sweep_begin(size_t least_units);
/* The next free block, checked, or NULL. The caller may take it, and may drop the lock. */
INTERNAL struct block *sweep_next(struct sweep *sweep, lock_token *token);

#endif
