/* When memory goes back: by itself, on kmem_trim, and before an allocation fails. */
#ifndef KMEM_IDLE_H
#define KMEM_IDLE_H

#include "merge.h"

/* Unmapping that had to be put off until a context that may flush. */
struct chore {
    /* Runs with the lock, and may drop it. False means try again later. */
    bool (*run)(struct chore *chore, lock_token *token);
    struct chore *next;
    bool queued;
};

struct idle_policy {
    size_t limit, chosen_limit;
    size_t returned;   /* given back unasked, and not yet needed again */
    size_t grace;      /* given back unasked and then needed again: it may stay, past the limit */
    size_t stale;      /* bytes freed since the grace was last in use */
    size_t sweep_debt; /* bytes to be freed before another sweep is worth its cost */
    size_t slack;      /* bytes that it grew by, so as to merge less */
    size_t slack_due;  /* and those that it may still grow by, without merging first */
    struct chore *chores;
    void (*flush_quarantine)(uintptr_t site);
};

INTERNAL struct idle_policy idle;

/* With the lock. */
INTERNAL void idle_configure(void);
/* Whether to grow, although merging might do. */
INTERNAL bool idle_prefers_growth(void);
INTERNAL void idle_note_growth(size_t bytes);
/* Unlocks, and sheds memory if it is time. `merged` is the free block that the bytes went to, if
 * any. */
INTERNAL void unlock_after_free(size_t bytes, const struct block *merged, lock_token token,
                                uintptr_t site);
/* Runs it now, or else leaves it for later. */
INTERNAL void chore_run(struct chore *chore, lock_token *token);

/* Without the lock. */
/* After a failure: whether attempt number `attempt` is worth repeating. */
INTERNAL bool reclaim(size_t bytes, unsigned attempt, uintptr_t site);

#endif
