/*
 * The break is the end of whatever lies highest below the mappings: a heap segment, or a lease,
 * which is a stretch that kmem_sbrk handed out. Only a lease on top can grow or shrink.
 */
#include "../heap/alloc.h"

#define SBRK_FAILED ((void *)-1)

struct lease {
    struct extent extent; /* whole pages; any past `limit` wait to be unmapped */
    struct chore shrink;
    uintptr_t limit;
    bool busy; /* its pages are coming or going, so the break counts as its end */
    bool allocated;
};

/* Allocating a lease could move the break under its caller, so the first few are static. */
static struct lease static_leases[32];

static struct lease *top_lease(void)
{
    struct lease *lease = space.low ? (struct lease *)extent_at(space.low, space_top() - 1) : NULL;

    return lease && lease->extent.kind == EXTENT_BREAK && !lease->busy ? lease : NULL;
}

static uintptr_t current_break(void)
{
    return top_lease() ? top_lease()->limit : space_top();
}

OUT_OF_LINE static void lease_set_end(struct lease *lease, uintptr_t end)
{
    if (end > lease->extent.start) {
        extent_set_end(&space.low, &lease->extent, end);
        return;
    }
    extent_remove(&space.low, &lease->extent);
    lease->shrink.run = NULL;
    if (lease->allocated)
        heap_discard(&main_heap, block_of(lease));
}

static bool unmap_surplus(struct chore *chore, lock_token *token)
{
    struct lease *lease = (struct lease *)((char *)chore - offsetof(struct lease, shrink));
    uintptr_t keep = ceil_to(lease->limit, KMEM_PAGE), surplus = lease->extent.end - keep;
    bool unmapped;

    if (lease->busy || !surplus)
        return !lease->busy;
    lease->busy = true;
    unmapped = space_unmap(keep, surplus, token);
    lease->busy = false;
    if (unmapped) {
        space.mapped -= surplus;
        lease_set_end(lease, keep);
    }
    return unmapped;
}

static struct lease *new_lease(struct lease **allocated)
{
    struct lease *lease = static_leases;

    while (lease < static_leases + LENGTH_OF(static_leases) && lease->shrink.run)
        lease++;
    if (lease == static_leases + LENGTH_OF(static_leases))
        lease = *allocated;
    if (lease) {
        fill_bytes(lease, 0, sizeof *lease);
        lease->shrink.run = unmap_surplus;
        lease->allocated = lease == *allocated;
        lease->limit = space_top();
        if (lease->allocated)
            *allocated = NULL;
    }
    return lease;
}

/* Makes [old break, `to`) the caller's. Sets `*dirty_end` past the bytes that may not be zero. */
static int raise_break(uintptr_t to, uintptr_t *dirty_end, struct lease **spare, lock_token *token)
{
    struct lease *lease = top_lease();
    uintptr_t top = space_top(), end = ceil_to(to, KMEM_PAGE);
    bool mapped;

    *dirty_end = pager.hooks.zeroed ? lesser(to, top) : to;
    if (to > top) {
        if (to - top > space_room_at(top))
            return KMEM_ERR_NO_MEMORY;
        if (lease)
            extent_set_end(&space.low, &lease->extent, end);
        else if ((lease = new_lease(spare)))
            extent_insert(&space.low, &lease->extent, top, end, EXTENT_BREAK);
        else
            return KMEM_ERR_NOT_READY;
        lease->busy = true;
        mapped = space_map(top, end - top, KMEM_WRITE, token);
        lease->busy = false;
        if (!mapped) {
            lease_set_end(lease, top);
            return KMEM_ERR_NO_MEMORY;
        }
        space.mapped += end - top;
    }
    lease->limit = to;
    return KMEM_OK;
}

static int lower_break(uintptr_t to, lock_token *token)
{
    struct lease *lease = top_lease();

    if (!lease || to < lease->extent.start)
        return KMEM_ERR_BUSY;
    lease->limit = to;
    chore_run(&lease->shrink, token);
    return KMEM_OK;
}

/* `*old` is the break that was replaced. */
OUT_OF_LINE static int move_break(uintptr_t amount, bool relative, uintptr_t *old, uintptr_t site)
{
    struct lease *spare = NULL;
    int error = KMEM_ERR_NOT_READY;

    for (unsigned attempt = 0; space.end; attempt++) {
        lock_token token = KMEM_LOCK();
        uintptr_t from = current_break(), to = relative ? from + amount : amount, dirty_end = from;

        if (to - space.base > space.end - space.base)
            error = KMEM_ERR_BAD_ADDRESS;
        else if (to > from && to - from > space_capacity())
            error = KMEM_ERR_TOO_LARGE;
        else if (to > from)
            error = raise_break(to, &dirty_end, &spare, &token);
        else
            error = to < from ? lower_break(to, &token) : KMEM_OK;
        unlock_and_report(token, site);
        *old = from;
        if (!error)
            fill_bytes((void *)from, 0, dirty_end - from);
        if (error == KMEM_ERR_NOT_READY && (spare = alloc_own(sizeof *spare, UNIT, site)))
            continue;
        if (error == KMEM_ERR_NOT_READY)
            error = KMEM_ERR_NO_MEMORY;
        if (error != KMEM_ERR_NO_MEMORY || !reclaim(to - from, attempt, site))
            break;
    }
    if (spare)
        free_miss(block_of(spare), site);
    return error;
}

void *kmem_sbrk(intptr_t increment)
{
    uintptr_t old = 0;

    return move_break((uintptr_t)increment, true, &old, CALL_SITE) ? SBRK_FAILED : (void *)old;
}

int kmem_brk(void *addr)
{
    uintptr_t old;

    return move_break((uintptr_t)addr, false, &old, CALL_SITE);
}
