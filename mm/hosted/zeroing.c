/* calloc for large blocks: it writes to no page that is not resident already. */
#include "memory.h"

#define LEAST_SPARED (128 * KIBI) /* below this, asking Linux costs as much as writing */
#define LEAST_FRESH  (32 * MEBI)  /* from here on glibc gives fresh pages too */
#define PAGES_A_LOOK 512

/* A page that is not resident may be in swap, so it must be emptied all the same. */
static void zero_pages(uintptr_t start, size_t count)
{
    unsigned char resident[PAGES_A_LOOK];

    if (mincore((void *)start, count * KMEM_PAGE, resident))
        memset(resident, 0, count);
    for (size_t first = 0, next = 0; first < count; first = next) {
        while (next < count && (resident[next] & 1) == (resident[first] & 1))
            next++;
        if (resident[first] & 1)
            memset((void *)(start + first * KMEM_PAGE), 0, (next - first) * KMEM_PAGE);
        else
            empty_pages(range_at(start + first * KMEM_PAGE, (next - first) * KMEM_PAGE));
    }
}

OUT_OF_LINE static void *zero_sparingly(void *p, size_t size)
{
    uintptr_t start = (uintptr_t)p, end = start + size;
    struct page_range whole = {ceil_to(start, KMEM_PAGE), floor_to(end, KMEM_PAGE)};
    int saved_errno = errno;

    if (!p)
        return nullptr;
    memset(p, 0, whole.start - start);
    memset((void *)whole.end, 0, end - whole.end);
    if (size >= LEAST_FRESH)
        empty_pages(whole);
    else
        for (uintptr_t at = whole.start; at < whole.end; at += PAGES_A_LOOK * KMEM_PAGE)
            zero_pages(at, lesser((whole.end - at) / KMEM_PAGE, PAGES_A_LOOK));
    errno = saved_errno;
    return p;
}
