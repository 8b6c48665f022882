/* The ways to resize a live block of the main heap without a second one. No lock. */
#ifndef KMEM_RESIZE_H
#define KMEM_RESIZE_H

#include "alloc.h"

#define REMAP_MIN MEBI /* below this, copying is cheaper than a flush */

/* Shrinks, or grows over free and cached neighbours and into unused addresses. */
INTERNAL bool resize_in_place(struct block *block, size_t units, uintptr_t site);
/* These two return the new payload, or NULL with nothing changed. */
INTERNAL void *resize_by_sliding(struct block *block, size_t units, uintptr_t site);
INTERNAL void *resize_by_remapping(struct block *block, size_t units, uintptr_t site);

#endif
