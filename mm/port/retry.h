/* The one retry loop, for every call that can run out of memory. */
#ifndef KMEM_RETRY_H
#define KMEM_RETRY_H

#include "upcalls.h"

enum effort_stage {
    EFFORT_FIRST,
    EFFORT_GATHERED, /* all that was cached or idle has been gathered in */
    EFFORT_LAST      /* and the shrinkers have no more, so anything that serves will do */
};

struct effort {
    size_t bytes;
    uintptr_t site;
    enum effort_stage stage;
    unsigned rounds, patience; /* these and the next are reclaim's */
    size_t news;
};

/* For kmem_print_failure. If two calls fail at once, it may have a word of each. */
struct failure {
    size_t bytes;
    uintptr_t site;
};

INTERNAL struct failure last_failure;

HOT_INLINE void note_failure(size_t bytes, uintptr_t site)
{
    RACY_WRITE(last_failure.bytes, bytes);
    RACY_WRITE(last_failure.site, site);
}

/* Runs without the lock. KMEM_ERR_NO_MEMORY asks for another go; any other error is a refusal. */
typedef int attempt_fn(void *job, enum effort_stage stage);

/* The other errors refuse what was asked for, however much memory there is. */
HOT_INLINE bool is_shortage(int error)
{
    return error == KMEM_ERR_NO_MEMORY || error == KMEM_ERR_TOO_LARGE ||
           error == KMEM_ERR_TOO_SMALL;
}

/* Call it without the lock. Returns what the last attempt did. It is inline to save stack. */
HOT_INLINE int keep_trying(attempt_fn *attempt, void *job, size_t bytes, uintptr_t site)
{
    struct effort effort;
    int error;

    effort.bytes = bytes;
    effort.site = site;
    effort.stage = EFFORT_FIRST;
    effort.rounds = 0;
    do
        error = attempt(job, effort.stage);
    while (RARELY(error == KMEM_ERR_NO_MEMORY) && upcalls.reclaim && upcalls.reclaim(&effort));
    if (RARELY(is_shortage(error)))
        note_failure(effort.bytes, effort.site);
    return error;
}

#endif
