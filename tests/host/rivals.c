/* A rival call, after each hold of the lock in turn. */
#include "paging.h"

static struct kmem_tables space, others[3];
static void (*rival)(void);
static size_t unlocks_left, turn;

static void count_down_to_rival(void)
{
    if (!unlocks_left--) {
        machine.on_unlock = nullptr;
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

    machine.on_unlock = nullptr;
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
    old = frame_in_space(&space, OWN);
    machine.may_not_wait = true;
    arm_rival();
    error = release ? kmem_space_release(&space, OWN, 3 * MIB)
                    : kmem_space_replace(&space, OWN, old, fresh, DATA);
    if ((ran = disarm_rival()))
        switch_other_cpu(&space, &machine.tables);
    CHECK(!error || error == KMEM_ERR_CANNOT_FLUSH);
    CHECK_EQ(frame_in_space(&space, OWN), error ? old : release ? KMEM_NO_FRAME : fresh);
    CHECK_EQ(frame_in_space(&space, OWN + 2 * MIB) == KMEM_NO_FRAME, release && !error);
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
    neighbour_is_mapped = EXPECT(!kmem_page_map(nullptr, OWN + KMEM_PAGE, MIB, KMEM_PAGE, 0));
}

static void map_and_unmap_neighbour(void)
{
    EXPECT(!kmem_page_map(nullptr, OWN + KMEM_PAGE, MIB, KMEM_PAGE, 0));
    EXPECT(!kmem_page_unmap(nullptr, OWN + KMEM_PAGE, KMEM_PAGE));
}

static void unmap_the_same_page(void)
{
    int error = kmem_page_unmap(nullptr, OWN, KMEM_PAGE);

    EXPECT(!error || error == KMEM_ERR_BUSY);
}

static bool map_and_unmap(void)
{
    size_t before = kmem_frame_stats().free;
    bool ran;

    neighbour_is_mapped = false;
    arm_rival();
    CHECK(!kmem_page_map(nullptr, OWN, 2 * MIB, KMEM_PAGE, 0));
    CHECK(kmem_virt_to_phys((void *)OWN) == 2 * MIB || rival == unmap_the_same_page);
    CHECK(!kmem_page_unmap(nullptr, OWN, KMEM_PAGE));
    ran = disarm_rival();
    CHECK_EQ(kmem_virt_to_phys((void *)OWN), KMEM_NO_FRAME);
    CHECK_EQ(kmem_virt_to_phys((void *)(OWN + KMEM_PAGE)),
             neighbour_is_mapped ? MIB : KMEM_NO_FRAME);
    CHECK(!neighbour_is_mapped || !kmem_page_unmap(nullptr, OWN + KMEM_PAGE, KMEM_PAGE));
    CHECK_EQ(kmem_frame_stats().free, before);
    return ran;
}

TEST(page_calls_that_share_tables_may_interleave)
{
    race(map_and_unmap, map_neighbour);
    race(map_and_unmap, map_and_unmap_neighbour);
    race(map_and_unmap, unmap_the_same_page);
}

static uintptr_t new_slot(void)
{
    return FAR_KERNEL + turn * KMEM_SPACE_UNIT;
}

static void map_beside_and_swap_a_space(void)
{
    EXPECT(!kmem_space_destroy(&others[turn % 3]));
    make_space(&others[turn % 3]);
    EXPECT(!kmem_page_map(nullptr, new_slot() + GIB, 0, KMEM_PAGE, 0));
    for (size_t i = 0; i < COUNT_OF(others); i++)
        EXPECT(has_kernel_entry(&others[i], new_slot()));
}

static bool map_in_a_new_slot(void)
{
    arm_rival();
    CHECK(!kmem_page_map(nullptr, new_slot(), 0, KMEM_PAGE, 0));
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
