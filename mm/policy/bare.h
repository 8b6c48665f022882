/*
 * Bare blocks: whole pages with no header, which would cost a page of its own. The pages are cut
 * out of their segment, and a record elsewhere stands for them in the address space. All of this
 * needs the lock, unless it says otherwise.
 */
#ifndef KMEM_BARE_H
#define KMEM_BARE_H

#include "request.h"

enum bare_state {
    BARE_USED,
    BARE_MAPPED, /* by kmem_map */
    BARE_CACHED
};

struct bare {
    struct extent extent;
    struct bare *next; /* among the cached ones of its size */
    enum bare_state state;
};

struct bare_totals {
    size_t cached_bytes;
    /* Set with the first bare block, so that a kernel that asks for none links neither. */
    struct block *(*free)(struct bare *bare, size_t len_to_keep);
    void (*merge_one)(void);
};

INTERNAL struct bare_totals bare_totals;

/* Turns a request into one for whole pages. Needs no lock. `record` is a block of kmem's own. */
INTERNAL void bare_request(struct request *request, size_t len, struct bare *record);
/* A cached one, now in use, or NULL. */
INTERNAL struct bare *bare_take_cached(size_t len, size_t align);
/* The one that starts there and is in that state, or NULL. */
INTERNAL struct bare *bare_at(uintptr_t address, enum bare_state state);

/* Frees all but its first `len_to_keep` bytes. Returns the free block that they joined, if any. */
HOT_INLINE struct block *bare_free(struct bare *bare, size_t len_to_keep)
{
    return bare_totals.free(bare, len_to_keep);
}

/* Frees a cached one, of which there must be one. */
HOT_INLINE void bare_merge_one(void)
{
    bare_totals.merge_one();
}

HOT_INLINE size_t bare_length(const struct bare *bare)
{
    return bare->extent.end - bare->extent.start;
}

HOT_INLINE size_t bare_cached_bytes(void)
{
    return bare_totals.cached_bytes;
}

#endif
