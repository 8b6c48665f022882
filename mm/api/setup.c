/* The three ways to give the heap memory. */
#include "../frame/frames.h"
#include "../heap/growth.h"

#define MIN_REGION 256
#define MAX_REGION ((size_t)1 << 44)
#define MIN_WINDOW (16 * KMEM_PAGE)

static bool overlaps_a_region(uintptr_t start, uintptr_t end)
{
    const struct extent *region = extent_from(space.regions, start);

    return region && region->start < end;
}

static bool is_canonical_range(uintptr_t start, uintptr_t last)
{
    /* The wider, 57-bit rule: a region is the kernel's to map, with either depth of paging. */
    return start >> 56 == last >> 56 && (start >> 56 == 0 || start >> 56 == 0xff);
}

SELDOM int kmem_add_region(void *base, size_t len)
{
    uintptr_t start = ceil_to((uintptr_t)base, UNIT), end = floor_to((uintptr_t)base + len, UNIT);
    int error = KMEM_OK;
    lock_token token;

    if (len < MIN_REGION)
        return KMEM_ERR_TOO_SMALL;
    if (!base || (uintptr_t)base + len < (uintptr_t)base || !is_canonical_range(start, end - 1))
        return KMEM_ERR_BAD_ADDRESS;
    if (len > MAX_REGION)
        return KMEM_ERR_TOO_LARGE;

    token = KMEM_LOCK();
    if (overlaps_a_region(start, end) || (start < space.end && end > space.base)) {
        error = KMEM_ERR_OVERLAP;
    } else {
        space.region_bytes += end - start;
        if (start == frontier.end)
            frontier.end = end;
        else if (frontier.at + (end - start) > frontier.end)
            frontier = (struct frontier){start, end};
        for (size_t piece; start < end; start += piece) {
            piece = end - start > MAX_RUN ? floor_to(MAX_RUN / 2, UNIT) : end - start;
            segment_add(start, start + piece);
        }
        RACY_WRITE(space.regions_start, space.regions->first);
        RACY_WRITE(space.regions_end, space.regions->last);
        idle_configure();
        reserve_for_hook(0);
    }
    KMEM_UNLOCK(token);
    return error;
}

SELDOM static int check_window(uintptr_t start, size_t size)
{
    int error = check_page_range(start, size);
    lock_token token;

    if (error)
        return error;
    if (!start)
        return KMEM_ERR_BAD_ADDRESS;
    if (size < MIN_WINDOW)
        return KMEM_ERR_TOO_SMALL;
    token = KMEM_LOCK();
    error = space.end                                ? KMEM_ERR_ALREADY
            : overlaps_a_region(start, start + size) ? KMEM_ERR_OVERLAP
                                                     : KMEM_OK;
    KMEM_UNLOCK(token);
    return error;
}

SELDOM static int open_window(uintptr_t start, size_t size)
{
    lock_token token = KMEM_LOCK();

    space.base = start;
    space.end = start + size;
    frames.reclaim = reclaim;
    idle_configure();
    reserve_for_hook(0);
    KMEM_UNLOCK(token);
    return KMEM_OK;
}

SELDOM int kmem_init_hooks(void *window, size_t size, const struct kmem_hooks *hooks)
{
    int error = check_window((uintptr_t)window, size);

    if (!error)
        error = pager_use_hooks(hooks);
    return error ? error : open_window((uintptr_t)window, size);
}

SELDOM int kmem_init_paging(void *window, size_t size)
{
    int error = check_window((uintptr_t)window, size);

    if (!error)
        error = pager_use_tables((uintptr_t)window, size);
    return error ? error : open_window((uintptr_t)window, size);
}
