#include "mapping.h"
#include "../frame/bittree.h"

#define LAZY_STEP 8192 /* pages looked at in one hold of the lock */

struct mapping *mapping_at(uintptr_t address)
{
    return (struct mapping *)extent_at(space.mappings, address);
}

/* Finds the next backed pages from `*page` on, and leaves `*page` after them. May be empty. */
OUT_OF_LINE static struct page_range next_backed(const struct mapping *mapping, size_t *page)
{
    size_t from = *page, to = mapping->len / KMEM_PAGE;

    if (mapping->flags & KMEM_LAZY) {
        to = lesser(to, from + LAZY_STEP);
        from = bits_find(mapping->backed, from, to, true);
        to = bits_find(mapping->backed, from, to, false);
    }
    *page = to;
    return (struct page_range){mapping->start + from * KMEM_PAGE, mapping->start + to * KMEM_PAGE};
}

OUT_OF_LINE static bool unmap_pages(struct mapping *mapping, lock_token *token)
{
    for (size_t page = 0; !mapping->hollow && page < mapping->len / KMEM_PAGE;
         lock_breathe(token)) {
        struct page_range pages = next_backed(mapping, &page);
        size_t len = pages.end - pages.start;

        if (len && !space_unmap(pages.start, len, token))
            return false;
        space.mapped -= len;
        if (mapping->flags & KMEM_LAZY)
            bits_assign(mapping->backed, page - len / KMEM_PAGE, page, false);
    }
    mapping->hollow = true;
    return true;
}

static bool release_mapping(struct chore *chore, lock_token *token)
{
    struct mapping *mapping = (struct mapping *)((char *)chore - offsetof(struct mapping, release));

    if (mapping->users || !unmap_pages(mapping, token))
        return false;
    extent_remove(&space.mappings, &mapping->extent);
    heap_discard(&main_heap, block_of(mapping));
    return true;
}

static bool place_and_back(struct mapping *mapping, lock_token *token)
{
    size_t guard = mapping->flags & KMEM_GUARD ? KMEM_PAGE : 0;
    uintptr_t start = space_find_high(mapping->len + 2 * guard);

    if (!start)
        return false;
    mapping->start = start + guard;
    extent_insert(&space.mappings, &mapping->extent, start, mapping->start + mapping->len + guard,
                  EXTENT_MAPPING);
    if (mapping->flags & KMEM_LAZY)
        return true;
    if (!space_map(mapping->start, mapping->len, mapping->flags, token)) {
        extent_remove(&space.mappings, &mapping->extent);
        return false;
    }
    space.mapped += mapping->len;
    return true;
}

OUT_OF_LINE struct mapping *mapping_create(size_t size, unsigned flags, uintptr_t site)
{
    size_t len = ceil_to(size, KMEM_PAGE), bytes = sizeof(struct mapping);
    struct mapping *mapping;

    if (!size || size > space.end - space.base || (!(flags & KMEM_LAZY) && size > space_capacity()))
        return NULL;
    if (flags & KMEM_LAZY)
        bytes += ceil_to(len / KMEM_PAGE, 64) / 8;
    mapping = alloc_own(bytes, UNIT, site);
    if (!mapping)
        return NULL;
    fill_bytes(mapping, 0, bytes);
    mapping->release.run = release_mapping;
    mapping->len = len;
    mapping->flags = flags;
    for (unsigned attempt = 0;; attempt++) {
        lock_token token = KMEM_LOCK();
        bool placed = place_and_back(mapping, &token);

        KMEM_UNLOCK(token);
        if (placed)
            return mapping;
        if (!reclaim(len, attempt, site))
            break;
    }
    free_miss(block_of(mapping), site);
    return NULL;
}

OUT_OF_LINE void mapping_destroy(struct mapping *mapping, uintptr_t site)
{
    lock_token token = KMEM_LOCK();

    mapping->dead = true;
    mapping->owner = NULL;
    chore_run(&mapping->release, &token);
    unlock_and_report(token, site);
}

OUT_OF_LINE bool mapping_hollow(struct mapping *mapping)
{
    lock_token token = KMEM_LOCK();
    bool hollow = unmap_pages(mapping, &token);

    KMEM_UNLOCK(token);
    return hollow;
}

void *kmem_map(size_t size, unsigned flags)
{
    /* If kmem zeroed a lazy page through the mapping, another CPU could get at it first. */
    bool lazy_is_safe = pager.own_tables || pager.hooks.zeroed || KMEM_SINGLE_CPU;
    struct mapping *mapping = NULL;

    flags &= KMEM_WRITE | KMEM_EXEC | KMEM_GUARD | KMEM_LAZY;
    if (lazy_is_safe || !(flags & KMEM_LAZY))
        mapping = mapping_create(size, flags | KMEM_ZERO, CALL_SITE);
    return mapping ? (void *)mapping->start : NULL;
}

OUT_OF_LINE static struct mapping *users_mapping(const void *address)
{
    struct mapping *mapping = mapping_at((uintptr_t)address);
    bool found =
        mapping && mapping->start == (uintptr_t)address && !mapping->dead && !mapping->owner;

    return found ? mapping : NULL;
}

int kmem_unmap(void *address)
{
    lock_token token = KMEM_LOCK();
    struct mapping *mapping = users_mapping(address);

    if (mapping)
        mapping->dead = true;
    KMEM_UNLOCK(token);
    if (!mapping)
        return KMEM_ERR_NOT_MAPPED;
    mapping_destroy(mapping, CALL_SITE);
    return KMEM_OK;
}

/* Gives the backed pages before `end` the mapping's flags. Returns where the hook refused, or
 * `end`. */
SELDOM static size_t protect_pages(const struct mapping *mapping, size_t end, lock_token *token)
{
    for (size_t page = 0; page < end;) {
        size_t from = page;
        struct page_range pages = next_backed(mapping, &page);
        unsigned flags = mapping->flags & (KMEM_WRITE | KMEM_EXEC);
        bool done;

        KMEM_UNLOCK(*token);
        done = pages.start == pages.end ||
               pager.hooks.protect((void *)pages.start, pages.end - pages.start, flags);
        *token = KMEM_LOCK();
        if (!done)
            return from;
    }
    return end;
}

SELDOM int kmem_protect(void *address, unsigned flags)
{
    const unsigned access = KMEM_WRITE | KMEM_EXEC;
    int error = !pager.hooks.protect ? KMEM_ERR_MISSING_HOOK
                : !may_flush()       ? KMEM_ERR_CANNOT_FLUSH
                                     : KMEM_OK;
    lock_token token = KMEM_LOCK();
    struct mapping *mapping = users_mapping(address);

    if (!mapping) {
        error = KMEM_ERR_NOT_MAPPED;
    } else if (!error && mapping->users) {
        error = KMEM_ERR_BUSY;
    } else if (!error) {
        unsigned old = mapping->flags;
        size_t count = mapping->len / KMEM_PAGE, done;

        mapping->users++;
        mapping->flags = (old & ~access) | (flags & access);
        done = protect_pages(mapping, count, &token);
        if (done < count) {
            mapping->flags = old;
            protect_pages(mapping, done, &token);
            error = KMEM_ERR_BUSY;
        }
        mapping->users--;
    }
    KMEM_UNLOCK(token);
    return error;
}
