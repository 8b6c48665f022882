/*
 * What backs the window: kmem's own page tables, or the host's hooks. Each call is all or nothing,
 * and is made without the lock. All but pager_map need may_flush().
 */
#ifndef KMEM_PAGER_H
#define KMEM_PAGER_H

#include "../port/base.h"

struct pager {
    struct kmem_hooks hooks;
    struct kmem_tables tables;
    bool own_tables;
};

INTERNAL struct pager pager;

INTERNAL int pager_use_tables(uintptr_t window, size_t size);
INTERNAL int pager_use_hooks(const struct kmem_hooks *hooks);
/* `flags`: KMEM_WRITE, KMEM_EXEC, KMEM_ZERO. */
INTERNAL bool pager_map(uintptr_t start, size_t len, unsigned flags);

#endif
