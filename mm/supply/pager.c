#include "pager.h"
#include "../page/pages.h"

INTERNAL_DATA struct pager pager;

/* Around the maps that failed. One that may not flush cannot free a table that it leaves empty. */
static struct page_range untidy;

SELDOM static void note_untidy(struct page_range pages)
{
    range_widen(&untidy, pages);
}

static bool own_map(void *addr, size_t len, unsigned flags)
{
    /* A request that cannot succeed must not starve the other CPUs while it finds that out. */
    return len / KMEM_PAGE <= frames_takeable() &&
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

    if (!frames_total())
        return KMEM_ERR_NOT_READY;
    pager.tables.root = KMEM_PAGE_ROOT();
    pager.tables.limit = KMEM_NO_LIMIT;
    if (pager.tables.root == KMEM_NO_FRAME)
        return KMEM_ERR_UNSUPPORTED;
    error = pages_adopt_window(&pager.tables, window, size);
    if (error)
        return error;
    pager.own_tables = true;
    pager.hooks.map = own_map;
    if (KMEM_CAN_FLUSH) {
        pager.hooks.unmap = own_unmap;
        pager.hooks.protect = own_protect;
        pager.hooks.move = own_move;
    }
    return KMEM_OK;
}

SELDOM int pager_use_hooks(const struct kmem_hooks *hooks)
{
    if (!hooks || !hooks->map)
        return KMEM_ERR_MISSING_HOOK;
    copy_bytes(&pager.hooks, hooks, sizeof *hooks);
    return KMEM_OK;
}

size_t pager_memory(void)
{
    return pager.own_tables ? frames_total() * KMEM_PAGE : pager.hooks.memory;
}

OUT_OF_LINE bool pager_map(struct extent *owner, struct page_range pages, unsigned flags)
{
    unsigned known = KMEM_WRITE | KMEM_EXEC | (pager.own_tables ? KMEM_ZERO : 0U);
    struct flight flight;
    bool mapped;

    if (!may_call_out())
        return false;
    flight_begin(&flight, owner, range_length(pages));
    mapped = pager.hooks.map((void *)pages.start, flight.bytes, flags & known);
    if (mapped && (flags & KMEM_ZERO) && !pager_zeroes())
        fill_bytes((void *)pages.start, 0, flight.bytes);
    flight_end(&flight, mapped);
    pager.map_calls += mapped;
    if (!mapped)
        note_untidy(range_at(pages.start, flight.bytes));
    return mapped;
}

int pager_map_device(struct extent *owner, struct page_range pages, uint64_t phys, unsigned flags)
{
    struct flight flight;
    int error;

    if (!may_call_out())
        return KMEM_ERR_NO_MEMORY;
    flight_begin(&flight, owner, range_length(pages));
    error = pages_map(&pager.tables, pages.start, phys, range_length(pages), flags);
    pager.map_calls += flight_end(&flight, !error);
    if (error)
        note_untidy(pages);
    return error;
}

OUT_OF_LINE bool pager_unmap(struct extent *owner, struct page_range pages)
{
    struct flight flight;
    bool unmapped;

    flight_begin(&flight, owner, range_length(pages));
    unmapped = flight_end(&flight, pager.hooks.unmap((void *)pages.start, range_length(pages)));
    pager.unmap_calls += unmapped;
    return unmapped;
}

SELDOM void pager_tidy(void)
{
    struct page_range pages = untidy;

    if (!pager.own_tables || !pages.end)
        return;
    untidy.start = untidy.end = 0;
    drop_lock();
    pages_prune(&pager.tables, pages.start, range_length(pages));
    take_lock();
}

void pager_disown(struct extent *owner, struct page_range pages)
{
    struct flight flight;

    flight_begin(&flight, owner, range_length(pages));
    pages_disown(&pager.tables, pages.start, range_length(pages));
    flight_end(&flight, true);
}

bool pager_protect(struct extent *owner, struct page_range pages, unsigned flags)
{
    struct flight flight;

    flight_begin(&flight, owner, range_length(pages));
    return flight_end(&flight, pager.hooks.protect((void *)pages.start, range_length(pages),
                                                   flags & (KMEM_WRITE | KMEM_EXEC)));
}

bool pager_move(struct extent *owner, struct page_range from, uintptr_t to)
{
    struct flight flight;

    flight_begin(&flight, owner, range_length(from));
    return flight_end(&flight,
                      pager.hooks.move((void *)from.start, (void *)to, range_length(from)));
}
