/*
 * What no emulator can show: the order of flushing and freeing, since none caches upper-level
 * entries; a rival call between any two steps; and CPUs of other kinds.
 */
#include "../suite/test.h"
#include "machine.h"
#include "process.h"

static uintptr_t watched;
static size_t free_at_start, unlinked_at_last_flush;

/* Of the four frames below the root on the way to `watched`: three tables and the page. */
static size_t frames_unlinked(void)
{
    uint64_t entry = machine.tables.root;
    size_t unlinked = 4;

    for (unsigned shift = 39; shift >= 12; shift -= 9, unlinked--) {
        entry = ((uint64_t *)platform_physical(entry & 0x000ffffffffff000))[watched >> shift & 511];
        if (!(entry & 1))
            break;
    }
    return unlinked;
}

static void check_only_flushed_frames_are_free(void)
{
    EXPECT(kmem_frame_stats().free - free_at_start <= unlinked_at_last_flush);
    unlinked_at_last_flush = frames_unlinked();
}

TEST(frames_and_tables_are_freed_only_after_their_flush)
{
    char *page = MUST(kmem_map(KMEM_PAGE, KMEM_WRITE));

    watched = (uintptr_t)page;
    CHECK_EQ(frames_unlinked(), 0);
    free_at_start = kmem_frame_stats().free;
    machine.on_flush = check_only_flushed_frames_are_free;
    kmem_unmap(page);
    machine.on_flush = NULL;
    check_only_flushed_frames_are_free();
    CHECK_EQ(kmem_frame_stats().free, free_at_start + 3); /* the window keeps its top table */
}

static void allocate_during_flush(void)
{
    char *p;

    machine.on_flush = NULL;
    p = opaque(kmalloc(MIB));
    EXPECT(p && (p + MIB <= (char *)watched + KMEM_PAGE || p >= (char *)watched + MIB - KMEM_PAGE));
    kfree(p);
}

TEST(addresses_are_not_reused_before_their_flush)
{
    watched = (uintptr_t)MUST(kmalloc(MIB));
    kfree((void *)watched);
    machine.on_flush = allocate_during_flush;
    kmem_trim();
    CHECK(!machine.on_flush);
}

TEST(unmapping_waits_for_a_context_that_may_flush)
{
    void *block = MUST(kmalloc(8 * MIB)), *pages = MUST(kmem_map(MIB, KMEM_WRITE));
    size_t before;

    CHECK(kmem_sbrk(MIB) != (void *)-1);
    before = platform_free_memory();
    machine.may_not_wait = true;
    kfree(block);
    CHECK(kmem_unmap(pages) == KMEM_OK && kmem_sbrk(-(intptr_t)MIB) != (void *)-1);
    CHECK(kmem_trim() == 0 && platform_free_memory() == before);
    CHECK(!platform_faults(pages, READS));
    machine.may_not_wait = false;
    CHECK_LE(10 * MIB - 2 * KMEM_PAGE, kmem_trim());
}

/* ---- Address spaces ---- */

#define OWN        ((uintptr_t)0x300000000000)
#define FAR_KERNEL ((uintptr_t)0xffff900000000000)
#define DATA       (KMEM_USER | KMEM_WRITE)

static struct kmem_tables space, others[3];

static void make_space(struct kmem_tables *tables)
{
    CHECK_EQ(kmem_space_create(tables, OWN, KMEM_SPACE_UNIT), KMEM_OK);
}

static uint64_t frame_in_space(uintptr_t virt)
{
    uint64_t frame;

    return kmem_page_translate(&space, virt, &frame, NULL) ? KMEM_NO_FRAME : frame;
}

/* Has a second CPU, whose CR3 is `from`, load `to`. */
static void switch_other_cpu(const struct kmem_tables *from, const struct kmem_tables *to)
{
    uint64_t own = machine.cr3;

    machine.cr3 = from->root;
    kmem_space_switch(to);
    machine.cr3 = own;
}

static void check_old_frame_is_held_and_out_of_reach(void)
{
    EXPECT(kmem_frame_holders(watched) == 1);
    EXPECT(kmem_page_translate(&space, OWN, NULL, NULL) == KMEM_ERR_BUSY);
}

TEST(a_space_is_shot_down_only_while_another_cpu_is_in_it)
{
    const unsigned counted = KMEM_USER | KMEM_COUNTED;
    uint64_t copy = kmem_frame_alloc();
    size_t shootdowns = machine.shootdowns;

    make_space(&space);
    kmem_space_switch(&space);
    CHECK(!kmem_space_back(NULL, OWN, 2 * KMEM_PAGE, DATA));
    watched = frame_in_space(OWN);
    CHECK(!kmem_space_replace(NULL, OWN, watched, watched, counted));
    CHECK(!kmem_space_release(NULL, OWN + KMEM_PAGE, KMEM_PAGE));
    CHECK_EQ(machine.shootdowns, shootdowns);

    switch_other_cpu(&machine.tables, &space);
    machine.may_not_wait = true;
    CHECK_EQ(kmem_space_replace(NULL, OWN, watched, copy, counted), KMEM_ERR_CANNOT_FLUSH);
    CHECK_EQ(kmem_space_release(NULL, OWN, KMEM_PAGE), KMEM_ERR_CANNOT_FLUSH);
    CHECK_EQ(kmem_space_replace(NULL, OWN, watched, watched, counted | KMEM_WRITE), KMEM_OK);
    machine.may_not_wait = false;
    machine.on_flush = check_old_frame_is_held_and_out_of_reach;
    CHECK_EQ(kmem_space_replace(NULL, OWN, watched, copy, counted), KMEM_OK);
    machine.on_flush = NULL;
    CHECK(machine.shootdowns == shootdowns + 1 && !kmem_frame_holders(watched));

    kmem_space_switch(&machine.tables);
    machine.may_not_wait = true;
    CHECK_EQ(kmem_space_destroy(&space), KMEM_ERR_BUSY);
    switch_other_cpu(&space, &machine.tables);
    CHECK_EQ(kmem_space_destroy(&space), KMEM_OK);
    machine.may_not_wait = false;
}

TEST(a_space_that_was_loaded_by_hand_is_shot_down)
{
    size_t shootdowns = machine.shootdowns;

    make_space(&space);
    CHECK(!kmem_space_back(&space, OWN, 2 * KMEM_PAGE, DATA));
    CHECK(!kmem_space_release(&space, OWN, KMEM_PAGE) && machine.shootdowns == shootdowns + 1);
    machine.cr3 = space.root;
    machine.may_not_wait = true;
    CHECK_EQ(kmem_space_release(NULL, OWN + KMEM_PAGE, KMEM_PAGE), KMEM_ERR_CANNOT_FLUSH);
    CHECK_EQ(kmem_space_destroy(&space), KMEM_ERR_BUSY);
    machine.may_not_wait = false;
    machine.cr3 = machine.tables.root;
    CHECK_EQ(kmem_space_destroy(&space), KMEM_OK);
}

static bool has_kernel_entry(const struct kmem_tables *tables, uintptr_t virt)
{
    const uint64_t *own = platform_physical(tables->root),
                   *kernel = platform_physical(machine.tables.root);

    return (own[virt >> 39 & 511] & 1) && own[virt >> 39 & 511] == kernel[virt >> 39 & 511];
}

BARE_TEST(spaces_stay_in_step_with_the_kernel)
{
    static const uintptr_t places[] = {FAR_KERNEL, -KMEM_PAGE, 0, OWN + KMEM_SPACE_UNIT};

    CHECK_EQ(kmem_space_create(&space, OWN, KMEM_SPACE_UNIT), KMEM_ERR_NOT_READY);
    platform_start();
    CHECK_EQ(kmem_space_create(&space, (uintptr_t)MACHINE_WINDOW, KMEM_SPACE_UNIT),
             KMEM_ERR_OVERLAP);
    CHECK_EQ(kmem_space_create(&space, (uintptr_t)machine.ram & -KMEM_SPACE_UNIT, KMEM_SPACE_UNIT),
             KMEM_ERR_OVERLAP);
    make_space(&space);
    make_space(&others[0]);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        CHECK(!kmem_page_map(i % 2 ? &space : NULL, places[i], 0, KMEM_PAGE, KMEM_READ));
        CHECK(has_kernel_entry(&space, places[i]) && has_kernel_entry(&others[0], places[i]));
        CHECK(!kmem_page_protect(&space, places[i], KMEM_PAGE, KMEM_USER));
        CHECK(!kmem_page_unmap(NULL, places[i], KMEM_PAGE));
        CHECK(has_kernel_entry(&space, places[i]) && has_kernel_entry(&others[0], places[i]));
    }
}

/* ---- A rival call, after each hold of the lock in turn ---- */

static void (*rival)(void);
static size_t unlocks_left, turn;

static void count_down_to_rival(void)
{
    if (!unlocks_left--) {
        machine.on_unlock = NULL;
        rival();
    }
}

static void arm_rival(void)
{
    unlocks_left = turn;
    machine.on_unlock = count_down_to_rival;
}

/* Returns whether it ran. */
static bool disarm_rival(void)
{
    bool ran = !machine.on_unlock;

    machine.on_unlock = NULL;
    return ran;
}

/* Repeats `round` until its rival comes too late to run. */
static void race(bool (*round)(void), void (*with)(void))
{
    rival = with;
    for (turn = 0; round(); turn++)
        continue;
    CHECK_LE(3, turn);
}

static void enter_space(void)
{
    switch_other_cpu(&machine.tables, &space);
}

static bool change_with_interrupts_off(bool release)
{
    uint64_t old, fresh = kmem_frame_alloc();
    int error;
    bool ran;

    make_space(&space);
    CHECK(!kmem_space_back(&space, OWN, 3 * MIB, DATA));
    old = frame_in_space(OWN);
    machine.may_not_wait = true;
    arm_rival();
    error = release ? kmem_space_release(&space, OWN, 3 * MIB)
                    : kmem_space_replace(&space, OWN, old, fresh, DATA);
    if ((ran = disarm_rival()))
        switch_other_cpu(&space, &machine.tables);
    CHECK(!error || error == KMEM_ERR_CANNOT_FLUSH);
    CHECK_EQ(frame_in_space(OWN), error ? old : release ? KMEM_NO_FRAME : fresh);
    CHECK_EQ(frame_in_space(OWN + 2 * MIB) == KMEM_NO_FRAME, release && !error);
    CHECK(kmem_frame_holders(old) == (error != 0) && !kmem_space_destroy(&space));
    machine.may_not_wait = false;
    kmem_frame_free(fresh);
    return ran;
}

static bool release_with_interrupts_off(void)
{
    return change_with_interrupts_off(true);
}

static bool replace_with_interrupts_off(void)
{
    return change_with_interrupts_off(false);
}

TEST(a_cpu_that_enters_a_space_half_way_leaves_all_or_nothing)
{
    race(release_with_interrupts_off, enter_space);
    race(replace_with_interrupts_off, enter_space);
}

static bool neighbour_is_mapped;

static void map_neighbour(void)
{
    neighbour_is_mapped = EXPECT(!kmem_page_map(NULL, OWN + KMEM_PAGE, MIB, KMEM_PAGE, 0));
}

static void map_and_unmap_neighbour(void)
{
    EXPECT(!kmem_page_map(NULL, OWN + KMEM_PAGE, MIB, KMEM_PAGE, 0));
    EXPECT(!kmem_page_unmap(NULL, OWN + KMEM_PAGE, KMEM_PAGE));
}

static void unmap_the_same_page(void)
{
    int error = kmem_page_unmap(NULL, OWN, KMEM_PAGE);

    EXPECT(!error || error == KMEM_ERR_BUSY);
}

static bool map_and_unmap(void)
{
    size_t before = kmem_frame_stats().free;
    bool ran;

    neighbour_is_mapped = false;
    arm_rival();
    CHECK(!kmem_page_map(NULL, OWN, 2 * MIB, KMEM_PAGE, 0));
    CHECK(kmem_virt_to_phys((void *)OWN) == 2 * MIB || rival == unmap_the_same_page);
    CHECK(!kmem_page_unmap(NULL, OWN, KMEM_PAGE));
    ran = disarm_rival();
    CHECK_EQ(kmem_virt_to_phys((void *)OWN), KMEM_NO_FRAME);
    CHECK_EQ(kmem_virt_to_phys((void *)(OWN + KMEM_PAGE)),
             neighbour_is_mapped ? MIB : KMEM_NO_FRAME);
    CHECK(!neighbour_is_mapped || !kmem_page_unmap(NULL, OWN + KMEM_PAGE, KMEM_PAGE));
    CHECK_EQ(kmem_frame_stats().free, before);
    return ran;
}

TEST(page_calls_that_share_tables_may_interleave)
{
    race(map_and_unmap, map_neighbour);
    race(map_and_unmap, map_and_unmap_neighbour);
    race(map_and_unmap, unmap_the_same_page);
}

static size_t tables_linked;

/* The page and its table are unlinked, and the table awaits this flush. */
static void put_back_during_flush(void)
{
    if (frames_unlinked() != 2)
        return;
    machine.on_flush = NULL;
    map_neighbour();
    tables_linked = 4 - frames_unlinked();
}

TEST(a_table_that_is_put_back_during_its_flush_is_not_freed)
{
    watched = OWN;
    CHECK(!kmem_page_map(NULL, OWN, 2 * MIB, KMEM_PAGE, 0));
    machine.on_flush = put_back_during_flush;
    CHECK(!kmem_page_unmap(NULL, OWN, KMEM_PAGE) && tables_linked == 3);
    CHECK_EQ(kmem_virt_to_phys((void *)(OWN + KMEM_PAGE)), MIB);
    CHECK(!kmem_page_unmap(NULL, OWN + KMEM_PAGE, KMEM_PAGE));
}

static uintptr_t new_slot(void)
{
    return FAR_KERNEL + turn * KMEM_SPACE_UNIT;
}

static void map_beside_and_swap_a_space(void)
{
    EXPECT(!kmem_space_destroy(&others[turn % 3]));
    make_space(&others[turn % 3]);
    EXPECT(!kmem_page_map(NULL, new_slot() + GIB, 0, KMEM_PAGE, 0));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        EXPECT(has_kernel_entry(&others[i], new_slot()));
}

static bool map_in_a_new_slot(void)
{
    arm_rival();
    CHECK(!kmem_page_map(NULL, new_slot(), 0, KMEM_PAGE, 0));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        CHECK(has_kernel_entry(&others[i], new_slot()));
    return disarm_rival();
}

BARE_TEST(a_kernel_page_is_in_every_space_when_either_of_two_calls_returns)
{
    platform_start();
    for (size_t i = 0; i < COUNT_OF(others); i++)
        make_space(&others[i]);
    race(map_in_a_new_slot, map_beside_and_swap_a_space);
}

static uint64_t stolen;

static void steal_a_frame(void)
{
    stolen = kmem_frames_alloc(1, 0, kmem_frame_stats().end - 20 * MIB);
}

static bool take_a_long_run(void)
{
    size_t before = kmem_frame_stats().free, count = 50 * MIB / KMEM_PAGE;
    uint64_t run;
    bool ran;

    arm_rival();
    run = kmem_frames_alloc(count, 0, KMEM_NO_LIMIT);
    ran = disarm_rival();
    CHECK(run != KMEM_NO_FRAME && (!ran || stolen - run >= 50 * MIB));
    kmem_frames_free(run, count);
    if (ran)
        kmem_frame_free(stolen);
    CHECK_EQ(kmem_frame_stats().free, before);
    return ran;
}

TEST(a_run_of_frames_gives_way_to_one_that_is_taken_from_it)
{
    race(take_a_long_run, steal_a_frame);
}

/* ---- CPUs of other kinds ---- */

static uint64_t leaf_entry(uintptr_t virt)
{
    uint64_t entry = machine.tables.root;

    for (unsigned shift = 39; shift >= 12 && !(entry & 0x80); shift -= 9)
        entry = ((uint64_t *)platform_physical(entry & 0x000ffffffffff000))[virt >> shift & 511];
    return entry;
}

static void check_maps_as(unsigned flags, size_t size, uint64_t mask, uint64_t bits)
{
    CHECK_EQ(kmem_page_map(NULL, OWN, 0, size, flags | KMEM_LARGE), KMEM_OK);
    CHECK_EQ(kmem_page_protect(NULL, OWN, size, KMEM_WRITE), KMEM_OK);
    CHECK_EQ(leaf_entry(OWN) & mask, bits);
    CHECK_EQ(kmem_page_unmap(NULL, OWN, size), KMEM_OK);
}

TEST(write_combining_pages_follow_the_pat)
{
    CHECK_EQ(kmem_page_map(NULL, OWN, 0, KMEM_PAGE, KMEM_WRITE_COMBINING), KMEM_ERR_UNSUPPORTED);
    machine.pat = 0x0407010600070406; /* the host has chosen entry 5, and uses entry 7 */
    CHECK(kmem_enable_write_combining() == KMEM_ERR_BUSY && machine.pat == 0x0407010600070406);
    check_maps_as(KMEM_WRITE_COMBINING, KMEM_PAGE, 0x1098, 0x0088);
    check_maps_as(KMEM_WRITE_COMBINING, KMEM_LARGE_PAGE, 0x1098, 0x1088);
    machine.pat = 0x0007010600070406;
    CHECK(kmem_enable_write_combining() == KMEM_OK && machine.pat == 0x0107010600070406);
    check_maps_as(KMEM_WRITE_COMBINING, KMEM_PAGE, 0x1098, 0x0098);
}

TEST(global_pages_need_the_cpu_to_have_them)
{
    CHECK_EQ(kmem_page_map(NULL, OWN, 0, KMEM_PAGE, KMEM_GLOBAL), KMEM_ERR_UNSUPPORTED);
    machine.global_pages = true;
    check_maps_as(KMEM_GLOBAL, KMEM_PAGE, 0x100, 0x100);
    check_maps_as(KMEM_READ, KMEM_PAGE, 0x100, 0);
    make_space(&space);
    CHECK_EQ(kmem_page_map(&space, OWN, 0, KMEM_PAGE, KMEM_GLOBAL), KMEM_ERR_UNSUPPORTED);
    CHECK_EQ(kmem_space_destroy(&space), KMEM_OK);
}

TEST(pages_end_where_the_cpus_addresses_do)
{
    const uint64_t last = ((uint64_t)1 << MACHINE_PHYSICAL_BITS) - KMEM_PAGE;

    CHECK_EQ(kmem_page_map(NULL, OWN, last, 2 * KMEM_PAGE, 0), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_page_map(NULL, OWN, last + KMEM_PAGE, KMEM_PAGE, 0), KMEM_ERR_BAD_ADDRESS);
    CHECK(!kmem_page_map(NULL, OWN, last, KMEM_PAGE, 0) && !kmem_page_unmap(NULL, OWN, KMEM_PAGE));
}

TEST(five_level_page_tables_are_refused)
{
    const struct kmem_tables *tables = &machine.tables;

    machine.cr3 = KMEM_NO_FRAME;
    CHECK_EQ(kmem_page_map(tables, OWN, 0, KMEM_PAGE, 0), KMEM_ERR_UNSUPPORTED);
    CHECK_EQ(kmem_page_protect(tables, OWN, KMEM_PAGE, 0), KMEM_ERR_UNSUPPORTED);
    CHECK_EQ(kmem_page_unmap(tables, OWN, KMEM_PAGE), KMEM_ERR_UNSUPPORTED);
    CHECK_EQ(kmem_page_translate(tables, OWN, NULL, NULL), KMEM_ERR_UNSUPPORTED);
    CHECK_EQ(kmem_tables_create(&space, KMEM_NO_LIMIT), KMEM_ERR_UNSUPPORTED);
    machine.cr3 = tables->root;
}

BARE_TEST(a_window_under_five_level_page_tables_is_refused)
{
    machine_power_on();
    machine.cr3 = KMEM_NO_FRAME;
    CHECK_EQ(kmem_init_paging(MACHINE_WINDOW, GIB), KMEM_ERR_UNSUPPORTED);
    machine.cr3 = machine.tables.root;
    CHECK_EQ(kmem_init_paging(MACHINE_WINDOW, GIB), KMEM_OK);
}

BARE_TEST(a_window_that_runs_out_of_tables_keeps_none)
{
    machine_power_on();
    for (size_t frames = 0; frames <= 3; frames++) {
        leave_only(frames * KMEM_PAGE);
        CHECK_EQ(kmem_init_paging(MACHINE_WINDOW, 3 * KMEM_SPACE_UNIT),
                 frames < 3 ? KMEM_ERR_NO_MEMORY : KMEM_OK);
        CHECK_EQ(kmem_frame_stats().free, frames % 3);
    }
}

TEST(a_stack_made_and_dropped_in_a_loop_needs_no_shootdown)
{
    const size_t size = 16 * KIB;
    size_t before = machine.shootdowns;

    REQUIRE(!debug_build(), "the default build");
    for (int turn = 0; turn < 100; turn++) {
        char *stack = MUST(kmem_map(size, KMEM_WRITE | KMEM_GUARD));

        CHECK(all_bytes_are(stack, size, 0) && kmem_virt_to_phys(stack - 1) == KMEM_NO_FRAME);
        set_bytes(stack, size, 1);
        CHECK_EQ(kmem_unmap(stack), KMEM_OK);
    }
    CHECK_EQ(machine.shootdowns, before);
}

TEST(a_device_unmapped_with_no_flush_keeps_its_addresses_for_the_same_frames)
{
    const uint64_t registers = 0xfd000000;
    char *first = MUST(kmem_map_device(registers, 8, KMEM_WRITE)), *other, *read_only, *again;

    machine.may_not_wait = true;
    EXPECT(kmem_unmap(first) == KMEM_OK);
    other = kmem_map_device(registers + KMEM_PAGE, 8, KMEM_WRITE);
    read_only = kmem_map_device(registers, 8, KMEM_READ);
    again = kmem_map_device(registers + 16, 8, KMEM_WRITE);
    machine.may_not_wait = false;
    CHECK(other != first && read_only != first && again == first + 16);
    CHECK(!kmem_unmap(other) && !kmem_unmap(read_only) && !kmem_unmap(again));
}

/* ---- Frames on per-CPU lists ---- */

static struct kmem_cpu two_cpus[2];

static void start_two_cpus(void)
{
    machine_power_on();
    kmem_cpu_attach(&two_cpus[0]);
    kmem_cpu_attach(&two_cpus[1]);
    machine.cpu = &two_cpus[0];
}

static void cycle_frames_on_both_cpus(void)
{
    uint64_t held[2][100];

    for (size_t i = 0; i < 400; i++) {
        machine.cpu = &two_cpus[i % 2];
        if (i < 200)
            held[i % 2][i / 2] = kmem_frame_alloc();
        else
            kmem_frame_free(held[i % 2][i / 2 - 100]);
    }
}

BARE_TEST(frames_allocated_and_freed_take_no_lock)
{
    size_t unused, locks;

    REQUIRE(!debug_build(), "a build with no quarantine");
    start_two_cpus();
    unused = kmem_frame_stats().free;
    cycle_frames_on_both_cpus();
    locks = machine.locks;
    for (int turn = 0; turn < 10; turn++)
        cycle_frames_on_both_cpus();
    CHECK_EQ(machine.locks, locks);
    CHECK_EQ(kmem_frame_stats().free, unused);
}

BARE_TEST(a_cached_frame_is_free_to_every_cpu)
{
    uint64_t frame;

    start_two_cpus();
    frame = kmem_frame_alloc();
    CHECK_EQ(kmem_frame_share(frame), KMEM_OK);
    kmem_frame_free(frame);
    CHECK_EQ(kmem_frame_holders(frame), 1);
    kmem_frame_free(frame);
    for (size_t cpu = 0; cpu < 2; cpu++) {
        machine.cpu = &two_cpus[cpu];
        kmem_frame_free(frame);
        CHECK_EQ(take_report(KMEM_DOUBLE_FREE)->address, frame);
        kmem_frames_free(frame, 1);
        CHECK_EQ(take_report(KMEM_DOUBLE_FREE)->address, frame);
        CHECK(!kmem_frame_holders(frame) && kmem_frame_share(frame) == KMEM_ERR_BAD_ADDRESS);
    }
}

BARE_TEST(cached_frames_come_back_before_one_is_refused)
{
    size_t unused, taken = 0;

    start_two_cpus();
    unused = kmem_frame_stats().free;
    kmem_frame_free(kmem_frame_alloc());
    machine.cpu = &two_cpus[1];
    while (kmem_frame_alloc() != KMEM_NO_FRAME)
        taken++;
    CHECK_EQ(taken, unused);
}

BARE_TEST(cached_frames_come_back_at_a_trim_and_a_detach)
{
    uint64_t highest;

    start_two_cpus();
    kmem_frame_free(highest = kmem_frame_alloc());
    machine.cpu = &two_cpus[1];
    kmem_trim();
    CHECK_EQ(kmem_frames_alloc(1, 0, KMEM_NO_LIMIT), highest);
    machine.cpu = &two_cpus[0];
    kmem_frame_free(highest);
    machine.cpu = &two_cpus[1];
    kmem_cpu_detach(&two_cpus[0]);
    set_bytes(&two_cpus[0], sizeof two_cpus[0], 0xff);
    CHECK_EQ(kmem_frame_alloc(), highest);
}
