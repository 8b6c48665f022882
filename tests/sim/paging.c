/*
 * The calls for drivers and processes. Each actor has a space, a few kernel pages, DMA buffers and
 * a device, and a model of them against which the real tables and the TLBs are checked after each
 * call. First one actor makes each call with no frame to spare, then with one, and so on. Then
 * several race.
 */
#include "sim.h"

#define ACTORS     6
#define OWN_PAGES  6
#define PAGES      (OWN_PAGES + 2)
#define BUFFERS    4
#define FRAME_BITS 0x000ffffffffff000
#define DEVICES    ((uint64_t)0xfe000000)
#define LATE_RAM   (80 * MIB) /* from RAM_START */
#define MOST_NEEDS 48         /* frames, for any one call */

struct page {
    uint64_t frame; /* 0 if there is none */
    bool writable;
};

struct buffer {
    char *address;
    size_t size;
};

static struct actor {
    struct kmem_tables space; /* its root is 0 until it is created */
    struct page pages[PAGES];
    struct page cached[MOST_CPUS][PAGES];
    struct buffer buffers[BUFFERS];
    char *device;
} actors[ACTORS];

/* One call, chosen ahead so that it can be made again. */
struct deed {
    struct actor *actor;
    unsigned page, count, other, flags;
    size_t size;
};

static uint64_t roots[MOST_CPUS];
static unsigned actors_started;

/* Own pages straddle two of each kind of table. The actors' kernel pages share theirs. */
static uintptr_t address_of(const struct actor *actor, unsigned page)
{
    if (page < OWN_PAGES)
        return KMEM_SPACE_UNIT + page * PAGE - OWN_PAGES / 2 * PAGE;
    return ARENA + 4096 * MIB + ((size_t)(actor - actors) * 2 + page - OWN_PAGES) * PAGE - 3 * PAGE;
}

static uint64_t *words_in(uint64_t frame)
{
    void *words = (void *)(ARENA - RAM_START + frame);

    user_touches(words, PAGE, true);
    return words;
}

/* ---- The port ---- */

uint64_t paging_root(void)
{
    return roots[cpu_number] ? roots[cpu_number] : sim_tables.root;
}

static void forget(unsigned cpu, uintptr_t start, size_t len)
{
    for (struct actor *actor = actors; actor < actors + actors_started; actor++)
        for (unsigned page = 0; page < PAGES; page++)
            if (address_of(actor, page) - start < len)
                actor->cached[cpu][page].frame = 0;
}

void paging_load_root(uint64_t root)
{
    roots[cpu_number] = root;
    forget(cpu_number, 0, SIZE_MAX);
}

void paging_flush_this_cpu(uintptr_t start, size_t len)
{
    sim_flush_this_cpu(start, len);
    forget(cpu_number, start, len);
}

void paging_flush(uintptr_t start, size_t len)
{
    sim_flush(start, len);
    for (unsigned cpu = 0; actors_started && cpu < sim.cpus; cpu++)
        forget(cpu, start, len);
}

/* ---- Checking ---- */

/* The last entry, less any right to write that a table denies; or 0. */
static uint64_t walk(uint64_t root, uintptr_t address)
{
    uint64_t entry = root | 3;

    for (unsigned shift = 39; shift >= 12 && (entry & 1); shift -= 9)
        entry = words_in(entry & FRAME_BITS)[address >> shift & 511] & (entry | ~(uint64_t)2);
    return entry & 1 ? entry : 0;
}

static size_t pages_holding(const struct actor *actor, uint64_t frame)
{
    size_t count = 0;

    for (unsigned page = 0; page < OWN_PAGES; page++)
        count += actor->pages[page].frame == frame;
    return count;
}

static void check_page(struct actor *actor, unsigned page)
{
    struct page model = actor->pages[page];
    uint64_t root = actor->space.root ? actor->space.root : sim_tables.root;
    uint64_t entry = walk(root, address_of(actor, page));

    DEMAND((entry & FRAME_BITS) == model.frame && (!entry || !!(entry & 2) == model.writable));
    for (unsigned cpu = 0; cpu < sim.cpus; cpu++) {
        struct page stale = actor->cached[cpu][page];

        if (stale.frame && (stale.frame != model.frame || stale.writable > model.writable))
            finding("CPU %u can still use the old entry for %#lx", cpu, address_of(actor, page));
    }
    if (page >= OWN_PAGES || paging_root() == actor->space.root)
        actor->cached[cpu_number][page] = model;
    if (page < OWN_PAGES && model.frame) {
        DEMAND(words_in(model.frame)[0] == model.frame + (uintptr_t)actor);
        DEMAND(kmem_frame_holders(model.frame) == pages_holding(actor, model.frame));
    }
}

static void check(struct actor *actor)
{
    for (unsigned page = 0; page < PAGES; page++)
        check_page(actor, page);
}

static void claim_frame(const struct actor *actor, uint64_t frame)
{
    frame_is_reused((frame - RAM_START) / PAGE);
    words_in(frame)[0] = frame + (uintptr_t)actor;
}

static void set_pages(const struct deed *deed, unsigned first, uint64_t frame)
{
    for (unsigned i = 0; i < deed->count; i++)
        deed->actor->pages[first + i] = (struct page){frame ? frame + i * PAGE : 0, deed->flags};
}

static bool any_mapped(const struct deed *deed, unsigned first)
{
    bool any = false;

    for (unsigned i = 0; i < deed->count; i++)
        any |= deed->actor->pages[first + i].frame != 0;
    return any;
}

/* Passes on a call's result, which may be a refusal to flush only where the manual allows one. */
static int flushing(int error, bool needs_shootdown)
{
    DEMAND(!error || error == KMEM_ERR_NO_MEMORY || error == KMEM_ERR_CANNOT_FLUSH);
    DEMAND(error != KMEM_ERR_CANNOT_FLUSH ||
           (needs_shootdown && !(pages_go_back() && sim_may_wait())));
    return error;
}

/* Only the actor leads a CPU into its space, so no CPU enters during a call. */
static bool is_in_use(const struct actor *actor)
{
    bool any = false;

    for (unsigned cpu = 0; cpu < sim.cpus; cpu++)
        any |= roots[cpu] == actor->space.root;
    return any;
}

/* ---- Spaces ---- */

static int create_space(const struct deed *deed)
{
    return kmem_space_create(&deed->actor->space, 0, 2 * KMEM_SPACE_UNIT);
}

static int destroy_space(const struct deed *deed)
{
    struct actor *actor = deed->actor;
    bool in_use = is_in_use(actor);
    int error = kmem_space_destroy(&actor->space);

    DEMAND(!error || (error == KMEM_ERR_BUSY && in_use));
    for (unsigned page = 0; !error && page < OWN_PAGES; page++)
        actor->pages[page].frame = 0;
    actor->space.root = error ? actor->space.root : 0;
    return error;
}

static int switch_space(const struct deed *deed)
{
    kmem_space_switch(deed->other ? &deed->actor->space : &sim_tables);
    return KMEM_OK;
}

static int back_pages(const struct deed *deed)
{
    struct actor *actor = deed->actor;
    int error = kmem_space_back(&actor->space, address_of(actor, deed->page), deed->count * PAGE,
                                deed->flags | KMEM_USER);

    DEMAND(error == KMEM_ERR_NO_MEMORY ||
           error == (any_mapped(deed, deed->page) ? KMEM_ERR_OVERLAP : KMEM_OK));
    for (unsigned page = deed->page; !error && page < deed->page + deed->count; page++) {
        uint64_t frame = walk(actor->space.root, address_of(actor, page)) & FRAME_BITS;

        DEMAND(frame && !words_in(frame)[0] && !words_in(frame)[511]);
        claim_frame(actor, frame);
        actor->pages[page] = (struct page){frame, deed->flags};
    }
    return error;
}

static int release_pages(const struct deed *deed)
{
    struct actor *actor = deed->actor;
    bool in_use = is_in_use(actor);
    int error =
        kmem_space_release(&actor->space, address_of(actor, deed->page), deed->count * PAGE);

    if (!error)
        set_pages(deed, deed->page, 0);
    return flushing(error, in_use);
}

/* Passes a hold on `frame` to the page, or else lets go of it. */
static int replace_with(const struct deed *deed, uint64_t frame)
{
    struct page *page = &deed->actor->pages[deed->page];
    uint64_t old = page->frame ? page->frame : KMEM_NO_FRAME;
    bool in_use = is_in_use(deed->actor);
    int error = kmem_space_replace(&deed->actor->space, address_of(deed->actor, deed->page), old,
                                   frame, deed->flags | KMEM_USER | KMEM_COUNTED);

    if (error || frame == old)
        kmem_frame_free(frame);
    if (!error)
        *page = (struct page){frame, deed->flags};
    return flushing(error, in_use);
}

static int copy_on_write(const struct deed *deed)
{
    uint64_t frame = kmem_frame_alloc();

    if (frame == KMEM_NO_FRAME)
        return KMEM_ERR_NO_MEMORY;
    claim_frame(deed->actor, frame);
    return replace_with(deed, frame);
}

static int share_page(const struct deed *deed)
{
    uint64_t frame = deed->actor->pages[deed->other].frame;
    int error = kmem_frame_share(frame);

    DEMAND(frame ? !error || error == KMEM_ERR_NO_MEMORY : error == KMEM_ERR_BAD_ADDRESS);
    return error ? error : replace_with(deed, frame);
}

static int protect_range(const struct deed *deed, unsigned first)
{
    struct actor *actor = deed->actor;
    int error =
        kmem_page_protect(&actor->space, address_of(actor, first), deed->count * PAGE, deed->flags);

    for (unsigned page = first; !error && page < first + deed->count; page++)
        actor->pages[page].writable = deed->flags;
    return flushing(error, true);
}

static int protect_pages(const struct deed *deed)
{
    return protect_range(deed, deed->page);
}

/* ---- Kernel pages, changed through the space ---- */

static int change_kernel_pages(const struct deed *chosen)
{
    struct deed deed = *chosen;
    uintptr_t start = address_of(deed.actor, OWN_PAGES);
    uint64_t phys = DEVICES + deed.other * MIB;
    int error;

    deed.count = PAGES - OWN_PAGES;
    if (!any_mapped(&deed, OWN_PAGES)) {
        error = kmem_page_map(&deed.actor->space, start, phys, deed.count * PAGE, deed.flags);
        if (!error)
            set_pages(&deed, OWN_PAGES, phys);
        return flushing(error, false);
    }
    if (deed.other % 2)
        return protect_range(&deed, OWN_PAGES);
    error = kmem_page_unmap(&deed.actor->space, start, deed.count * PAGE);
    if (!error)
        set_pages(&deed, OWN_PAGES, 0);
    return flushing(error, true);
}

/* ---- Drivers ---- */

static void free_buffer(struct buffer *buffer)
{
    if (buffer->address)
        set_live(buffer->address, buffer->size, false);
    kmem_dma_free(buffer->address, buffer->size);
    buffer->address = nullptr;
}

static int toggle_buffer(const struct deed *deed)
{
    struct buffer *buffer = &deed->actor->buffers[deed->other % BUFFERS];
    size_t size = deed->size, align = (size_t)16 << deed->page;
    uint64_t phys = 0;

    if (buffer->address) {
        free_buffer(buffer);
        return KMEM_OK;
    }
    *buffer = (struct buffer){kmem_dma_alloc(size, align, KMEM_NO_LIMIT, &phys), size};
    if (!buffer->address)
        return KMEM_ERR_NO_MEMORY;
    DEMAND((uintptr_t)buffer->address == ARENA - RAM_START + phys && phys % align == 0);
    DEMAND(phys / (64 * KIB) == (phys + size - 1) / (64 * KIB));
    set_live(buffer->address, size, true);
    user_touches(buffer->address, size, true);
    DEMAND(!buffer->address[0] && !buffer->address[size - 1]);
    buffer->address[0] = buffer->address[size - 1] = 1;
    return KMEM_OK;
}

static int toggle_device(const struct deed *deed)
{
    const uint64_t uncached = 0x18;
    struct actor *actor = deed->actor;
    uint64_t phys = DEVICES + deed->other * MIB + deed->page * (uint64_t)800, entry;
    size_t last = deed->count * PAGE - 1;

    if (actor->device) {
        DEMAND(kmem_unmap(actor->device) == KMEM_OK);
        actor->device = nullptr;
        return KMEM_OK;
    }
    if (!(actor->device = kmem_map_device(phys, last + 1, deed->flags)))
        return KMEM_ERR_NO_MEMORY;
    entry = walk(sim_tables.root, (uintptr_t)actor->device + last);
    DEMAND((entry & FRAME_BITS) + ((uintptr_t)actor->device + last) % PAGE == phys + last);
    DEMAND((entry & uncached) == uncached && !(entry & 2) == !deed->flags);
    return KMEM_OK;
}

/* ---- Choosing ---- */

typedef int deed_fn(const struct deed *deed);

static deed_fn *choose(struct actor *actor, struct deed *deed)
{
    static deed_fn *const deeds[] = {
        back_pages,    back_pages,    release_pages, copy_on_write,      share_page,
        share_page,    protect_pages, switch_space,  switch_space,       destroy_space,
        toggle_buffer, toggle_buffer, toggle_device, change_kernel_pages};

    deed->actor = actor;
    deed->page = (unsigned)below(OWN_PAGES);
    deed->count = 1 + (unsigned)below(OWN_PAGES - deed->page);
    deed->other = (unsigned)below(OWN_PAGES);
    deed->flags = one_in(3) ? 0 : KMEM_WRITE;
    deed->size = spread(1, 3 * PAGE);
    return actor->space.root ? deeds[below(sizeof deeds / sizeof *deeds)] : create_space;
}

/* ---- Scarcity ---- */

static uint64_t hoard[LATE_RAM / PAGE];
static size_t hoarded;

static void hoard_all(void)
{
    size_t count = SIZE_MAX;

    kmem_trim();
    for (size_t left; (left = kmem_frame_stats().free);) {
        uint64_t first;

        count = count < left ? count : left;
        first = kmem_frames_alloc(count, 0, KMEM_NO_LIMIT);
        DEMAND(first != KMEM_NO_FRAME || count > 1);
        for (size_t i = 0; first != KMEM_NO_FRAME && i < count; i++)
            hoard[hoarded++] = first + i * PAGE;
        count = first == KMEM_NO_FRAME ? count / 2 : count;
    }
}

static void spare(size_t count)
{
    for (size_t run; count && hoarded; count -= run) {
        for (run = 1; run < count && run < hoarded; run++)
            if (hoard[hoarded - run - 1] != hoard[hoarded - run] - PAGE)
                break;
        hoarded -= run;
        if (run == 1)
            kmem_frame_free(hoard[hoarded]);
        else
            kmem_frames_free(hoard[hoarded], run);
    }
}

static void fail_at_each_frame(void)
{
    actors_started = 1;
    for (size_t turns = spread(2, 16); turns; turns--) {
        struct deed deed;
        deed_fn *call = choose(actors, &deed);

        hoard_all();
        for (size_t spared = 0; call(&deed) == KMEM_ERR_NO_MEMORY && hoarded; spared++) {
            check(actors);
            /* A device's record comes from the heap, which may keep what it grew by. */
            if (call == toggle_device)
                kmem_trim();
            if (kmem_frame_stats().free != spared && (call != toggle_device || pages_go_back()))
                finding("a call that failed left %zu of %zu frames", kmem_frame_stats().free,
                        spared);
            DEMAND(spared < MOST_NEEDS || !pages_go_back());
            spare(1);
        }
        check(actors);
    }
    spare(one_in(2) ? spread(4, 60) : SIZE_MAX);
}

/* ---- Racing ---- */

static size_t late_frames;
static bool failed_with_interrupts_off;

/* In two halves, of which the first needs a new leaf. */
static void add_late_ram(void)
{
    const size_t half = 16 * PAGE;
    uint64_t base = RAM_START + LATE_RAM - 2 * half;
    size_t total = kmem_frame_stats().total;

    DEMAND(kmem_frames_add(base, half) == KMEM_OK);
    DEMAND(kmem_frames_add(base, 2 * half) == KMEM_ERR_OVERLAP);
    DEMAND(kmem_frames_add(base + half, half) == KMEM_OK);
    late_frames = kmem_frame_stats().total - total;
    DEMAND(late_frames >= 2 * half / PAGE - 2 && late_frames <= 2 * half / PAGE);
}

static void act(void)
{
    struct actor *actor = &actors[actors_started++];

    for (size_t turns = spread(4, 60); turns; turns--) {
        struct deed deed;
        deed_fn *call = choose(actor, &deed);
        bool were_on = interrupts_set(!one_in(4));

        if (turns == 3 && actor == actors + 1 && sim.ram == LATE_RAM)
            add_late_ram();
        if (call(&deed) == KMEM_ERR_NO_MEMORY && !sim_may_wait())
            failed_with_interrupts_off = true;
        interrupts_set(were_on);
        check(actor);
    }
}

static void leave_space(void)
{
    kmem_space_switch(&sim_tables);
}

static size_t free_at_start;

static void count_free_frames(void)
{
    free_at_start = kmem_frame_stats().free;
}

static void clear_away(void)
{
    for (struct actor *actor = actors; actor < actors + actors_started; actor++) {
        DEMAND(!actor->space.root || kmem_space_destroy(&actor->space) == KMEM_OK);
        DEMAND(!actor->device || kmem_unmap(actor->device) == KMEM_OK);
        flushing(kmem_page_unmap(&sim_tables, address_of(actor, OWN_PAGES), 2 * PAGE), true);
        for (size_t i = 0; i < BUFFERS; i++)
            free_buffer(&actor->buffers[i]);
    }
    spare(SIZE_MAX);
    kmem_trim();
}

/* Those that lead nowhere, under the window's top-level entry. */
static size_t count_idle_tables(void)
{
    const uint64_t *top = words_in(words_in(sim_tables.root)[WINDOW >> 39] & FRAME_BITS);
    size_t count = 0;

    for (size_t i = 0; i < 512; i++) {
        const uint64_t *directory = top[i] ? words_in(top[i] & FRAME_BITS) : nullptr;

        for (size_t j = 0; directory && j < 512; j++)
            count += directory[j] != 0;
        count += directory != nullptr;
    }
    return count;
}

/* A call that fails where it cannot flush may be the last user of a table, which then stays. */
static void judge_frames(void)
{
    size_t unused =
        kmem_frame_stats().free + (failed_with_interrupts_off ? count_idle_tables() : 0);

    if (pages_go_back() && unused != free_at_start + late_frames)
        finding("%zu frames are free, not %zu", unused, free_at_start + late_frames);
}

static void trim(void)
{
    kmem_trim();
}

bool paging_run(void)
{
    if (sim.supply != BY_TABLES || one_in(3))
        return false;
    /* Their calls would be judged by a ledger that knows nothing of these. */
    sim.interrupts = sim.hooks_allocate = 0;
    run_on(0, count_free_frames);
    run_on(0, fail_at_each_frame);
    sim.ram = one_in(2) ? LATE_RAM : sim.ram;
    run_tasks((unsigned)spread(1, ACTORS - 1), act);
    for (unsigned cpu = 0; cpu < sim.cpus; cpu++)
        if (roots[cpu])
            run_on(cpu, leave_space);
    run_on(0, clear_away);
    for (unsigned cpu = 1; !sim.has_interrupt && cpu < sim.cpus; cpu++)
        run_on(cpu, trim);
    run_on(0, judge_frames);
    return sim.ram == LATE_RAM;
}
