/* Page ranges at the top of the window. */
#ifndef KMEM_MAPPING_H
#define KMEM_MAPPING_H

#include "alloc.h"

struct mapping {
    struct extent extent; /* with its guard pages */
    struct chore release;
    uintptr_t start;
    size_t len;
    unsigned flags;
    unsigned users;       /* calls that are at work on its pages without the lock */
    bool dead, hollow;    /* given up by its owner; has no pages left */
    struct record *owner; /* if it is a guarded block */
    uint64_t backed[];    /* if it is lazy: a bit for each page */
};

/* Without the lock. */
INTERNAL struct mapping *mapping_create(size_t size, unsigned flags, uintptr_t site);
INTERNAL void mapping_destroy(struct mapping *mapping, uintptr_t site);
/* Unmaps the pages, if this context may, but keeps the addresses. */
INTERNAL bool mapping_hollow(struct mapping *mapping);

/* With the lock. */
INTERNAL struct mapping *mapping_at(uintptr_t address);

#endif
