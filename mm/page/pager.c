#include "pager.h"
#include "pages.h"

INTERNAL_DATA struct pager pager;

static bool own_map(void *addr, size_t len, unsigned flags)
{
    /* A request that cannot succeed must not starve the other CPUs while it finds that out. */
    return len / KMEM_PAGE <= kmem_frame_stats().free &&
           pages_back(&pager.tables, (uintptr_t)addr, len, flags) == KMEM_OK;
}

static bool own_unmap(void *addr, size_t len)
{
    pages_release(&pager.tables, (uintptr_t)addr, len);
    return true;
}

static bool own_protect(void *addr, size_t len, unsigned flags)
{
    return kmem_page_protect(&pager.tables, (uintptr_t)addr, len, flags) == KMEM_OK;
}

static bool own_move(void *from, void *to, size_t len)
{
    return pages_move(&pager.tables, (uintptr_t)from, (uintptr_t)to, len) == KMEM_OK;
}

SELDOM int pager_use_tables(uintptr_t window, size_t size)
{
    int error;

    if (!frames.end)
        return KMEM_ERR_NOT_READY;
    pager.tables = (struct kmem_tables){KMEM_PAGE_ROOT(), KMEM_NO_LIMIT};
    if (pager.tables.root == KMEM_NO_FRAME)
        return KMEM_ERR_UNSUPPORTED;
    error = pages_adopt_window(&pager.tables, window, size);
    if (error)
        return error;
    pager.own_tables = true;
    pager.hooks.map = own_map;
    pager.hooks.unmap = own_unmap;
    pager.hooks.protect = own_protect;
    pager.hooks.move = own_move;
    pager.hooks.memory = frames.total * KMEM_PAGE;
    return KMEM_OK;
}

SELDOM int pager_use_hooks(const struct kmem_hooks *hooks)
{
    if (!hooks || !hooks->map || (KMEM_CAN_FLUSH && !hooks->unmap))
        return KMEM_ERR_MISSING_HOOK;
    copy_bytes(&pager.hooks, hooks, sizeof *hooks);
    return KMEM_OK;
}

OUT_OF_LINE bool pager_map(uintptr_t start, size_t len, unsigned flags)
{
    void *addr = (void *)start;
    unsigned access = flags & (KMEM_WRITE | KMEM_EXEC);
    bool read_only = !(flags & KMEM_WRITE);

    if (pager.own_tables)
        return own_map(addr, len, flags);
    if (pager.hooks.zeroed || !(flags & KMEM_ZERO))
        return pager.hooks.map(addr, len, access);

    /* Zeroing through the mapping itself needs it writable for a moment. */
    if (read_only && !(pager.hooks.protect && may_flush()))
        return false;
    if (!pager.hooks.map(addr, len, access | KMEM_WRITE))
        return false;
    fill_bytes(addr, 0, len);
    if (!read_only || pager.hooks.protect(addr, len, access))
        return true;
    /* If the host refuses both, the pages are there, and must be accounted for. */
    return !pager.hooks.unmap(addr, len);
}
