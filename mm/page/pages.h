/* Pages whose frames kmem takes and gives back itself. Call these without the lock. */
#ifndef KMEM_PAGES_H
#define KMEM_PAGES_H

#include "walk.h"

/* `flags`: KMEM_WRITE, KMEM_EXEC, KMEM_ZERO. */
INTERNAL int pages_back(const struct kmem_tables *tables, uintptr_t start, size_t len,
                        unsigned flags);
/* These two flush. */
INTERNAL void pages_release(const struct kmem_tables *tables, uintptr_t start, size_t len);
INTERNAL int pages_move(const struct kmem_tables *tables, uintptr_t from, uintptr_t to, size_t len);
/* Checks that the range is unmapped, and gives it top-level entries that will never change. */
INTERNAL int pages_adopt_window(const struct kmem_tables *tables, uintptr_t start, size_t len);

#endif
