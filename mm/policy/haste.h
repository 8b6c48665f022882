/* Haste: trading some memory for time, while a steady load would merge on most calls. */
#ifndef KMEM_HASTE_H
#define KMEM_HASTE_H

#include "../cache/lists.h"
#include "request.h"

/* roomy.c has them, so that only a heap that can grow links them. */
struct roomy_calls {
    void *(*plain)(size_t size, unsigned flags, uintptr_t site);
    /* These two may give NULL, having done nothing. `p` is a live block of the small heap. */
    void *(*aligned)(size_t size, size_t align, unsigned flags, uintptr_t site);
    void *(*resize)(void *p, size_t size, uintptr_t site);
    void (*dispose)(void *p, uintptr_t site);
    size_t (*list_for)(size_t units);
};

/* Misses read it without the lock, and it is seldom written. */
struct haste_mode {
    size_t slack;                    /* bytes that may stay cached, or 0 if there is no haste */
    const struct roomy_calls *roomy; /* while it rounds sizes up */
    size_t gate;                     /* smaller requests get their exact size, from its list */
    bool has_rounded;                /* ever */
} __attribute__((aligned(64)));

/* What has happened since the heap was last judged. */
struct stretch {
    size_t allocations;
    size_t work, bytes;
    size_t misses; /* since the clock was last read */
    size_t most_live, least_live_inverted;
};

/* And since a load last ended. */
struct round {
    size_t allocations, carved;
};

INTERNAL struct haste_mode haste;
INTERNAL struct stretch stretch;
INTERNAL struct round this_round;

/* ---- With the lock ---- */

/* For struct elastic. It reads this CPU's clock, and changes the mode if it is time. */
INTERNAL void haste_review(void);
INTERNAL void haste_end(void);
/* Collects this CPU's count, and returns how many allocations are known of in this lap. */
INTERNAL size_t haste_read_clock(void);
INTERNAL void haste_begin_lap(void);

/*
 * Call it when a load has ended with this much cached. Returns whether that is part of a loop that
 * builds and frees, which would only carve again what is merged now.
 */
INTERNAL bool haste_is_in_loop(size_t cached);

/* Counts an allocation that missed, and the blocks cut for it. It may change the mode. */
INTERNAL void haste_count_miss(size_t carved);

/* Call it when the mode has changed, or sampling, which keeps every request from a hit. */
HOT_INLINE void haste_set_gate(void)
{
    RACY_WRITE(haste.gate, haste.roomy ? LEAST_COARSE_SIZE : EXACT_MAX_SIZE + 1);
    RACY_WRITE(hit_bounds.gate, active_sampler() ? 0 : haste.gate);
}

/* A merge will be undone by a split, and counts for both. */
HOT_INLINE void haste_count_merges(size_t merges, size_t bytes)
{
    stretch.work += 2 * merges;
    stretch.bytes += bytes;
}

/* A block that is resized once tends to be again, and rounding spares those too. */
HOT_INLINE void haste_count_resize(void)
{
    stretch.work += 4;
    haste_count_miss(0);
}

/* Call it now and then, with the bytes that are live. */
HOT_INLINE void haste_note_load(size_t bytes)
{
    stretch.most_live = greater(stretch.most_live, bytes);
    stretch.least_live_inverted = greater(stretch.least_live_inverted, ~bytes);
}

/* ---- Without it ---- */

HOT_INLINE const struct roomy_calls *roomy_if_rounding(void)
{
    return KMEM_DEBUG ? NULL : RACY_READ(haste.roomy);
}

#endif
