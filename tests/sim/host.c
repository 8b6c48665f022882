/* The kernel's side of each kind of supply. Its hooks fail, sleep and allocate. */
#include "sim.h"

#define MOST_FRAMES  (64 * MIB / PAGE)
#define MOST_REGIONS 40

struct kmem_tables sim_tables;
uint64_t injected_failures;
unsigned excuses;

static size_t used_frames;

void hook_begins(void)
{
    DEMAND(!holds_the_lock());
    if (++task->hook_depth > MOST_DEPTH)
        finding("hooks nest %u deep", task->hook_depth);
    sim_point();
    if (one_in(sim.hooks_sleep))
        sim_sleep();
    if (one_in(sim.hooks_allocate))
        workload_nested();
}

void hook_ends(void)
{
    sim_point();
    task->hook_depth--;
}

static bool hook_agrees(void)
{
    bool fails;

    hook_begins();
    fails = one_in(sim.hooks_fail);
    injected_failures += fails;
    return !fails;
}

static bool hook_returns(bool result)
{
    note_host_use();
    hook_ends();
    return result;
}

/* ---- Hooks ---- */

static struct {
    uint32_t frame; /* plus 1 */
    bool writable;
} entries[ARENA_PAGES];

static uint32_t spare_frames[MOST_FRAMES];
static size_t spare_count;

/* NOLINTBEGIN(bugprone-macro-parentheses): `page` is a name */
#define EACH_PAGE(page, addr, len)                                                                 \
    for (size_t page = first_page(addr, len), end = page + (len) / PAGE; page < end; page++)
/* NOLINTEND(bugprone-macro-parentheses) */

static size_t first_page(const void *addr, size_t len)
{
    DEMAND(((uintptr_t)addr | len) % PAGE == 0 && len);
    DEMAND((uintptr_t)addr >= WINDOW && (uintptr_t)addr + len <= WINDOW + sim.window);
    return page_of((uintptr_t)addr);
}

size_t hooks_translate(size_t page, bool *writable)
{
    *writable = entries[page].writable;
    return entries[page].frame - (size_t)1;
}

static bool map_hook(void *addr, size_t len, unsigned flags)
{
    if (!hook_agrees() || used_frames + len / PAGE > sim.ram / PAGE)
        return hook_returns(false);
    DEMAND(!(flags & ~(unsigned)(KMEM_WRITE | KMEM_EXEC)));
    EACH_PAGE(page, addr, len)
    {
        size_t frame = spare_count ? spare_frames[--spare_count] : used_frames;

        if (entries[page].frame)
            finding("%#lx was mapped twice", page_address(page));
        used_frames++;
        frame_holds(frame, sim.zeroed ? ZEROS : JUNK);
        entries[page].frame = (uint32_t)frame + 1;
        entries[page].writable = flags & KMEM_WRITE;
    }
    return hook_returns(true);
}

static void demand_not_live(void *addr, size_t len)
{
    set_live(addr, len, true);
    set_live(addr, len, false);
}

static bool unmap_hook(void *addr, size_t len)
{
    DEMAND(sim_may_wait());
    if (!hook_agrees())
        return hook_returns(false);
    demand_not_live(addr, len);
    EACH_PAGE(page, addr, len)
    {
        DEMAND(entries[page].frame);
        spare_frames[spare_count++] = entries[page].frame - 1;
        entries[page].frame = 0;
        used_frames--;
    }
    return hook_returns(true);
}

static bool protect_hook(void *addr, size_t len, unsigned flags)
{
    DEMAND(sim_may_wait());
    if (!hook_agrees())
        return hook_returns(false);
    EACH_PAGE(page, addr, len)
    {
        DEMAND(entries[page].frame);
        entries[page].writable = flags & KMEM_WRITE;
    }
    return hook_returns(true);
}

static bool move_hook(void *from, void *to, size_t len)
{
    size_t target = first_page(to, len);

    DEMAND(sim_may_wait());
    if (!hook_agrees())
        return hook_returns(false);
    EACH_PAGE(page, from, len)
    {
        DEMAND(entries[page].frame && !entries[target].frame);
        entries[target++] = entries[page];
        entries[page].frame = 0;
    }
    return hook_returns(true);
}

static void start_hooks(void)
{
    struct kmem_hooks hooks = {.map = map_hook,
                               .unmap = sim.takes_back ? unmap_hook : nullptr,
                               .protect = sim.can_protect ? protect_hook : nullptr,
                               .move = sim.can_move ? move_hook : nullptr,
                               .memory = sim.knows_ram ? sim.ram : 0,
                               .zeroed = sim.zeroed,
                               .readable = sim.readable};

    DEMAND(kmem_init_hooks((void *)WINDOW, sim.window, &hooks) == KMEM_OK);
}

/* ---- A page source, and regions: both hand out RAM where it lies ---- */

static struct {
    uint32_t first, end;
} pieces[MOST_FRAMES];

static void set_piece(size_t first, size_t end, bool given)
{
    for (size_t page = first; page < end; page++) {
        pieces[page].first = (uint32_t)first;
        pieces[page].end = given ? (uint32_t)end : 0;
        frame_holds(page, JUNK);
    }
}

void piece_around(size_t page, size_t *first, size_t *end)
{
    *first = pieces[page].end ? pieces[page].first : page;
    *end = pieces[page].end ? pieces[page].end : page + 1;
}

static void *take_hook(size_t len)
{
    size_t count = len / PAGE, run = 0;
    bool agreed = hook_agrees();

    DEMAND(len && len % (sim.granule ? sim.granule : PAGE) == 0);
    for (size_t page = 0; agreed && page < sim.ram / PAGE; page++) {
        run = pieces[page].end ? 0 : run + 1;
        if (run == count) {
            set_piece(page + 1 - count, page + 1, true);
            used_frames += count;
            hook_returns(true);
            return (void *)page_address(page + 1 - count);
        }
    }
    hook_returns(false);
    return nullptr;
}

static void give_hook(void *addr, size_t len)
{
    size_t first = page_of((uintptr_t)addr);

    hook_begins();
    if (first >= MOST_FRAMES || pieces[first].first != first ||
        pieces[first].end != first + len / PAGE)
        finding("%zu bytes at %p are not a piece as it was taken", len, addr);
    demand_not_live(addr, len);
    set_piece(first, first + len / PAGE, false);
    used_frames -= len / PAGE;
    hook_returns(true);
}

/* They come in any order, and some touch. */
static void start_regions(void)
{
    size_t count = spread(1, MOST_REGIONS), each = sim.ram / PAGE / count, turn = below(count);

    for (size_t i = 0; i < count; i++) {
        size_t first = (i + turn) % count * each, end = first + each - one_in(4);

        set_piece(first, end, true);
        DEMAND(kmem_add_region((void *)page_address(first), (end - first) * PAGE) == KMEM_OK);
    }
}

/* ---- Any of them ---- */

static size_t frames_at_start;

static void start_tables(void)
{
    struct kmem_range ram = {RAM_START, sim.ram, true};

    DEMAND(kmem_init_frames(&ram, 1, ARENA - RAM_START) == KMEM_OK);
    DEMAND(kmem_tables_create(&sim_tables, KMEM_NO_LIMIT) == KMEM_OK);
    DEMAND(kmem_init_paging((void *)WINDOW, sim.window) == KMEM_OK);
    frames_at_start = kmem_frame_stats().free;
}

void host_start(void)
{
    struct kmem_source source = {take_hook, sim.takes_back ? give_hook : nullptr, sim.granule};

    if (sim.seed_region)
        DEMAND(kmem_add_region((void *)SEED_REGION, sim.seed_region) == KMEM_OK);
    if (sim.supply == BY_REGIONS)
        start_regions();
    else if (sim.supply == BY_SOURCE)
        DEMAND(kmem_init_source(&source) == KMEM_OK);
    else if (sim.supply == BY_HOOKS)
        start_hooks();
    else
        start_tables();
}

bool host_has_given(size_t page)
{
    if (page_address(page) >= SEED_REGION)
        return page_address(page) < SEED_REGION + sim.seed_region;
    return page < sim.ram / PAGE && (sim.supply == BY_TABLES || pieces[page].end);
}

size_t host_used(void)
{
    return (sim.supply == BY_TABLES ? frames_at_start - kmem_frame_stats().free : used_frames) *
           PAGE;
}

bool pages_go_back(void)
{
    if (sim.supply == BY_TABLES)
        return sim.has_flush || sim.single_cpu || sim.has_interrupt;
    return sim.supply == BY_HOOKS && sim.takes_back;
}
