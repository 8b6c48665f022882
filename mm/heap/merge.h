/* Turning cached blocks back into free ones, a few in each hold of the lock. */
#ifndef KMEM_MERGE_H
#define KMEM_MERGE_H

#include "depot.h"

/* Merges a few of one list's items from the depot. Returns the largest block made, in units. */
INTERNAL size_t merge_step(size_t index);
/* The depot's highest list, stocked from this CPU's lists if need be; 0 if all are empty. */
INTERNAL size_t merge_source(void);
/* Whether the depot and this CPU's lists hold this much. */
INTERNAL bool can_merge(size_t bytes);
/* Other CPUs may go on freeing, so a loop of steps stops after this many. */
INTERNAL size_t steps_to_merge(void);
/* Merges from the depot until it holds at most `bytes`, and is not full. */
INTERNAL void merge_depot(size_t bytes, lock_token *token);
/* Merges the depot and this CPU's lists. */
INTERNAL void merge_all(lock_token *token);

#endif
