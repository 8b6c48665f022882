/* The calls that take over while haste rounds sizes up. Call them without the lock. */
#ifndef KMEM_ROOMY_H
#define KMEM_ROOMY_H

#include "haste.h"

INTERNAL const struct roomy_calls roomy_calls;

/* Whether a block with that much room may have been given for `size` bytes. */
INTERNAL bool roomy_could_be(const void *p, size_t usable, size_t size);

#endif
