/* Address spaces on real CPUs, and the bound on interrupts off for frames and page tables. */
#include "../bench/watch_port.h"
#include "../suite/test.h"
#include "apic.h"

#define OWN  ((uintptr_t)0x300000000000)
#define DATA (KMEM_USER | KMEM_WRITE)

static struct kmem_tables shared;
static uint64_t seen[MAX_CPUS];

static void enter_and_read(unsigned cpu)
{
    kmem_space_switch(&shared);
    seen[cpu] = *(volatile uint64_t *)OWN;
}

static void read_and_leave(unsigned cpu)
{
    seen[cpu] = *(volatile uint64_t *)OWN;
    kmem_space_switch(kmem_kernel_tables());
}

TEST(smp_a_page_replaced_in_a_space_changes_for_every_cpu_in_it)
{
    uint64_t old = 0, copy;

    REQUIRE(cpu_count > 1 && gives_back(), "several CPUs, and a port that unmaps");
    CHECK(!kmem_space_create(&shared, OWN, KMEM_SPACE_UNIT));
    CHECK(!kmem_space_back(&shared, OWN, KMEM_PAGE, DATA) &&
          !kmem_page_translate(&shared, OWN, &old, nullptr));
    copy = kmem_frame_alloc();
    *(uint64_t *)platform_physical(copy) = 77;
    smp_run(enter_and_read);
    interrupts_set(false);
    EXPECT(kmem_space_replace(nullptr, OWN, old, copy, KMEM_COUNTED) == KMEM_ERR_CANNOT_FLUSH);
    interrupts_set(true);
    EXPECT(kmem_space_replace(nullptr, OWN, old, copy, KMEM_COUNTED) == KMEM_OK);
    smp_run(read_and_leave);
    for (unsigned cpu = 0; cpu < cpu_count; cpu++)
        EXPECT(seen[cpu] == 77);
    CHECK_EQ(kmem_space_destroy(&shared), KMEM_OK);
}

static void live_and_die_deaf(unsigned cpu)
{
    interrupts_set(false);
    for (int turn = 0; turn < 300; turn++) {
        struct kmem_tables own;
        void *buffer = kmem_dma_alloc(100, 0, KMEM_NO_LIMIT, nullptr);

        if (!EXPECT(buffer && !kmem_space_create(&own, OWN, KMEM_SPACE_UNIT)))
            break;
        kmem_space_switch(&own);
        for (int twice = 0; twice < 2; twice++) {
            EXPECT(!kmem_space_back(nullptr, OWN, 2 * KMEM_PAGE, DATA) &&
                   !*(volatile uint64_t *)OWN);
            *(volatile uint64_t *)OWN = cpu + 1;
            EXPECT(twice || !kmem_space_release(nullptr, OWN, 2 * KMEM_PAGE));
        }
        kmem_space_switch(kmem_kernel_tables());
        EXPECT(!kmem_space_destroy(&own));
        kmem_dma_free(buffer, 100);
    }
    interrupts_set(true);
}

TEST(smp_spaces_live_and_die_with_interrupts_off)
{
    size_t before = kmem_frame_stats().free;

    smp_run(live_and_die_deaf);
    CHECK_EQ(kmem_frame_stats().free, before);
}

static int share_frame(const struct kmem_page *page, void *child)
{
    int error = kmem_frame_share(page->phys);

    return error ? error
                 : kmem_space_replace(child, page->virt, KMEM_NO_FRAME, page->phys, page->flags);
}

/* Leaves one frame free in each `stride` of a run. */
static void use_scattered_frames(size_t stride)
{
    const size_t count = 600 * MIB / KMEM_PAGE;
    uint64_t run = kmem_frames_alloc(count, 0, KMEM_NO_LIMIT);
    struct kmem_tables parent, child;

    leave_only(0);
    for (size_t i = 0; i < count; i += stride)
        kmem_frame_free(run + i * KMEM_PAGE);
    CHECK_EQ(kmem_frames_alloc(2, 0, KMEM_NO_LIMIT), KMEM_NO_FRAME);
    CHECK_EQ(kmem_frames_alloc(63, 0, 4 * GIB - 1), KMEM_NO_FRAME);
    CHECK(!kmem_space_create(&parent, 0, KMEM_LOWER_HALF) &&
          !kmem_space_create(&child, 0, KMEM_LOWER_HALF));
    CHECK(!kmem_space_back(&parent, OWN, 520 * KMEM_PAGE, DATA));
    CHECK(!kmem_page_visit(&parent, 0, KMEM_LOWER_HALF, share_frame, &child));
    CHECK(!kmem_page_protect(&parent, OWN, GIB, KMEM_USER | KMEM_COUNTED));
    CHECK(!kmem_page_map(&child, 0, 0, 2 * GIB, KMEM_LARGE));
    CHECK(!kmem_page_protect(&child, 0, 2 * GIB, DATA | KMEM_LARGE));
    CHECK(!kmem_space_destroy(&parent) && !kmem_space_destroy(&child));
    for (size_t i = 0; i < count; i += stride)
        kmem_frames_free(run + (i + 1) * KMEM_PAGE, stride - 1);
    restore_memory();
}

TEST(interrupts_stay_on_for_scattered_frames_and_spaces)
{
    REQUIRE(interrupts_off_longest && platform_free_memory() > 700 * MIB, "the watching port");
    timer_set_period(0);
    interrupts_off_longest = 0;
    use_scattered_frames(2);
    use_scattered_frames(128);
    test_print("# longest stretch: %lu\n", interrupts_off_longest);
    CHECK_LE(interrupts_off_longest, 20000);
}

/* Under -icount, the clock counts instructions. */
TEST(a_guarded_stack_is_cheap_to_make_again)
{
    const unsigned turns = 1000;
    size_t unmap_calls;
    uint64_t start;

    REQUIRE(!debug_build(), "the default build");
    REQUIRE(gives_back(), "a port that unmaps");
    timer_set_period(0);
    unmap_calls = kmem_stats().unmap_calls;
    kmem_unmap(MUST(kmem_map(16 * KIB, KMEM_WRITE | KMEM_GUARD)));
    start = read_clock();
    for (unsigned turn = 0; turn < turns; turn++)
        CHECK(!kmem_unmap(kmem_map(16 * KIB, KMEM_WRITE | KMEM_GUARD)));
    test_print("# ticks for each stack: %lu\n", (read_clock() - start) / turns);
    CHECK_EQ(kmem_stats().unmap_calls, unmap_calls);
}

/* ---- Entries that outlive a load of CR3. Bochs keeps global ones, and QEMU does not. ---- */

#define CR4_GLOBAL_PAGES ((uint64_t)1 << 7)
#define CR4_PCIDS        ((uint64_t)1 << 17)
#define CPUID_PCIDS      (1U << 17)
#define CR3_KEEP_ENTRIES ((uint64_t)1 << 63)

static uint64_t features;
static size_t marked_pages;

static void toggle_features(unsigned)
{
    bool were_on = interrupts_set(false);
    uint64_t cr4;

    __asm__ volatile("movq %%cr4, %0" : "=r"(cr4));
    __asm__ volatile("movq %0, %%cr4" : : "r"(cr4 ^ features) : "memory");
    interrupts_set(were_on);
}

/* With PCIDs, it reads in a context that is not the one in which the flush runs. */
static void add_up_marks(unsigned cpu)
{
    if (features & CR4_PCIDS)
        load_page_root(platform_tables()->root | CR3_KEEP_ENTRIES | 1);
    seen[cpu] = 0;
    for (size_t page = 0; page < marked_pages; page++)
        seen[cpu] += *(volatile uint64_t *)(OWN + page * KMEM_PAGE);
    if (features & CR4_PCIDS)
        load_page_root(platform_tables()->root | CR3_KEEP_ENTRIES);
}

static void map_marked_frames(uint64_t first, uint64_t mark)
{
    unsigned flags = features & CR4_GLOBAL_PAGES ? KMEM_GLOBAL : 0;

    for (size_t page = 0; page < marked_pages; page++)
        *(uint64_t *)platform_physical(first + page * KMEM_PAGE) = mark;
    if (!EXPECT(!kmem_page_map(nullptr, OWN, first, marked_pages * KMEM_PAGE, flags)))
        return;
    smp_run(add_up_marks);
    for (unsigned cpu = 0; cpu < cpu_count; cpu++)
        if (!EXPECT(seen[cpu] == mark * marked_pages))
            test_print("# CPU %u read old frames, with 0x%lx in CR4\n", cpu, features);
    EXPECT(!kmem_page_unmap(nullptr, OWN, marked_pages * KMEM_PAGE));
}

static void remap_with(uint64_t wanted, size_t pages)
{
    uint64_t run = kmem_frames_alloc(2 * pages, 0, KMEM_NO_LIMIT);

    CHECK(run != KMEM_NO_FRAME);
    features = wanted;
    marked_pages = pages;
    smp_run(toggle_features);
    map_marked_frames(run, 1);
    map_marked_frames(run + pages * KMEM_PAGE, 2);
    smp_run(toggle_features);
    kmem_frames_free(run, 2 * pages);
}

TEST(no_global_entry_or_other_context_outlives_a_flush)
{
    bool has_pcids = cpuid(1).ecx & CPUID_PCIDS;

    REQUIRE(gives_back(), "a port that unmaps");
    for (size_t pages = 32; pages <= 33; pages++) {
        remap_with(CR4_GLOBAL_PAGES, pages);
        if (has_pcids) {
            remap_with(CR4_PCIDS, pages);
            remap_with(CR4_PCIDS | CR4_GLOBAL_PAGES, pages);
        }
    }
    if (has_pcids)
        test_print("# with PCIDs too\n");
}
