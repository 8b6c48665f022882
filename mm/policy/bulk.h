/* Merging everything that is cached, in one walk of the heap. These need the lock. */
#ifndef KMEM_BULK_H
#define KMEM_BULK_H

#include "merge.h"

/*
 * Returns false, with nothing merged, if too little is cached to pay for the walk, or if another
 * CPU holds blocks and cannot be asked for them. It drops the lock between steps.
 */
INTERNAL bool bulk_merge(void);
/* One step of a walk that is under way. Any task may take it. */
INTERNAL void bulk_step(void);
/* For when all other tasks have vanished, with the heap's cursors, as after a fork. */
INTERNAL void bulk_take_over(void);

#endif
