/* When memory goes back unasked. Each call needs the lock, and some drop it meanwhile. */
#ifndef KMEM_IDLE_H
#define KMEM_IDLE_H

#include "merge.h"

/* What keeps pages that it has no more use for, until a context comes that may unmap them. */
struct holder {
    /* Unmaps them, and returns how many bytes went. It runs with the lock, and drops it. */
    size_t (*release)(void);
    struct holder *next;
    bool listed;
};

/* Call it when the limit, or the memory that there is, has changed. */
INTERNAL void idle_configure(void);
INTERNAL void idle_choose_limit(size_t bytes);
INTERNAL size_t idle_limit(void);
/* Call it when the mode of haste has changed. */
INTERNAL void idle_note_haste(void);

/* `overdue` has it released at the first chance, and not only when memory is short. */
INTERNAL void idle_note_holder(struct holder *holder, bool overdue);
/* Call these two around each growth of a heap. */
INTERNAL void idle_before_growth(size_t bytes);
INTERNAL void idle_after_growth(size_t bytes);

/* Something should go back, and a later call is to see to it. */
INTERNAL void idle_put_off(void);

/* For struct elastic. `merged` is the free block that the bytes went to, if any. */
INTERNAL void idle_after_free(size_t bytes, const struct block *merged);
INTERNAL size_t idle_give_back_all(void);

#endif
