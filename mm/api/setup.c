/* The ways to give the heap memory, and CPUs. */
#include "../policy/bulk.h"
#include "../policy/damage.h"
#include "../policy/growth.h"
#include "../policy/idle.h"
#include "../policy/reclaim.h"
#include "../policy/remap.h"
#include "../policy/reserve.h"
#include "../policy/roomy.h"
#include "../supply/pager.h"
#include "../supply/source.h"

#define MIN_REGION 256
#define MAX_REGION ((size_t)1 << 44)
#define MIN_WINDOW (16 * KMEM_PAGE)

static bool is_taken(uintptr_t start, uintptr_t end)
{
    const struct extent *next = space_from(start);

    return (next && next->start < end) ||
           (start < window_base() + window_size() && end > window_base());
}

/* `last` is not below `start`. */
static bool is_canonical_range(uintptr_t start, uintptr_t last)
{
    /* The wider, 57-bit rule: a region is the kernel's to map, with either depth of paging. */
    return last >> 56 == 0 || start >> 56 == 0xff;
}

static void note_more_memory(void)
{
    upcalls.reclaim = reclaim;
    idle_configure();
    if (elastic)
        elastic->settle_reserve();
}

SELDOM int kmem_add_region(void *base, size_t len)
{
    uintptr_t start = ceil_to((uintptr_t)base, UNIT), end = floor_to((uintptr_t)base + len, UNIT);
    bool overlaps;

    if (len < MIN_REGION)
        return KMEM_ERR_TOO_SMALL;
    if (!base || (uintptr_t)base + len < (uintptr_t)base || !is_canonical_range(start, end - 1))
        return KMEM_ERR_BAD_ADDRESS;
    if (len > MAX_REGION)
        return KMEM_ERR_TOO_LARGE;

    take_lock();
    overlaps = is_taken(start, end);
    if (!overlaps) {
        frontier_add(range_at(start, end - start));
        segments_add_region(range_at(start, end - start));
        note_more_memory();
    }
    drop_lock();
    return overlaps ? KMEM_ERR_OVERLAP : KMEM_OK;
}

static const struct elastic growing_heap = {
    .grow = grow_and_take,
    .cut_large = cut_large_block,
    .grow_after = grow_after,
    .remap = remap_block,
    .after_free = idle_after_free,
    .bulk_merge = bulk_merge,
    .bulk_step = bulk_step,
    .give_back_all = idle_give_back_all,
    .settle_reserve = reserve_settle,
    .is_in_hole = is_in_hole,
    .review_haste = haste_review,
    .roomy = &roomy_calls,
    .capacity = growth_capacity,
};

SELDOM static int start_growing(void *window, size_t size, bool holes_are_readable)
{
    static struct heap for_large_blocks;

    take_lock();
    space_open_window((uintptr_t)window, size);
    segments_start_large_heap(&for_large_blocks, holes_are_readable);
    elastic = &growing_heap;
    note_more_memory();
    drop_lock();
    return KMEM_OK;
}

SELDOM static int check_window(uintptr_t start, size_t size)
{
    int error = check_page_range(start, size);

    if (error)
        return error;
    if (!start || !(start + size))
        return KMEM_ERR_BAD_ADDRESS;
    if (size < MIN_WINDOW)
        return KMEM_ERR_TOO_SMALL;
    take_lock();
    error = elastic ? KMEM_ERR_ALREADY : is_taken(start, start + size) ? KMEM_ERR_OVERLAP : KMEM_OK;
    drop_lock();
    return error;
}

SELDOM int kmem_init_source(const struct kmem_source *source)
{
    int error = elastic ? KMEM_ERR_ALREADY : source_use(source);

    return error ? error : start_growing(NULL, 0, false);
}

SELDOM int kmem_init_hooks(void *window, size_t size, const struct kmem_hooks *hooks)
{
    int error = check_window((uintptr_t)window, size);

    if (!error)
        error = pager_use_hooks(hooks);
    return error ? error : start_growing(window, size, hooks->readable);
}

SELDOM int kmem_init_paging(void *window, size_t size)
{
    int error = check_window((uintptr_t)window, size);

    if (!error)
        error = pager_use_tables((uintptr_t)window, size);
    /* Frames that are reached through the direct map come and go with no flush. */
    if (!error && !KMEM_CAN_FLUSH)
        source_use_frames();
    return error ? error : start_growing(window, size, false);
}

SELDOM void kmem_cpu_attach(struct kmem_cpu *cpu)
{
    fill_bytes(cpu, 0, CACHE_OFFSET + sizeof(struct cpu_cache));
    take_lock();
    lists_attach(cpu);
    drop_lock();
}

SELDOM void kmem_cpu_detach(struct kmem_cpu *cpu)
{
    take_lock();
    lists_detach(cpu);
    drop_lock();
}

void kmem_interrupt(void)
{
    cpus_answer();
}
