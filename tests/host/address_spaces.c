/* When an address space is shot down, and how it follows the kernel's tables. */
#include "paging.h"

static struct kmem_tables space, other;
static uint64_t old_frame;

static void check_old_frame_is_held_and_out_of_reach(void)
{
    EXPECT(kmem_frame_holders(old_frame) == 1);
    EXPECT(kmem_page_translate(&space, OWN, nullptr, nullptr) == KMEM_ERR_BUSY);
}

TEST(a_space_is_shot_down_only_while_another_cpu_is_in_it)
{
    const unsigned counted = KMEM_USER | KMEM_COUNTED;
    uint64_t copy = kmem_frame_alloc();
    size_t shootdowns = machine.shootdowns;

    make_space(&space);
    kmem_space_switch(&space);
    CHECK(!kmem_space_back(nullptr, OWN, 2 * KMEM_PAGE, DATA));
    old_frame = frame_in_space(&space, OWN);
    CHECK(!kmem_space_replace(nullptr, OWN, old_frame, old_frame, counted));
    CHECK(!kmem_space_release(nullptr, OWN + KMEM_PAGE, KMEM_PAGE));
    CHECK_EQ(machine.shootdowns, shootdowns);

    switch_other_cpu(&machine.tables, &space);
    machine.may_not_wait = true;
    CHECK_EQ(kmem_space_replace(nullptr, OWN, old_frame, copy, counted), KMEM_ERR_CANNOT_FLUSH);
    CHECK_EQ(kmem_space_release(nullptr, OWN, KMEM_PAGE), KMEM_ERR_CANNOT_FLUSH);
    CHECK_EQ(kmem_space_replace(nullptr, OWN, old_frame, old_frame, counted | KMEM_WRITE), KMEM_OK);
    machine.may_not_wait = false;
    machine.on_flush = check_old_frame_is_held_and_out_of_reach;
    CHECK_EQ(kmem_space_replace(nullptr, OWN, old_frame, copy, counted), KMEM_OK);
    machine.on_flush = nullptr;
    CHECK(machine.shootdowns == shootdowns + 1 && !kmem_frame_holders(old_frame));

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
    CHECK_EQ(kmem_space_release(nullptr, OWN + KMEM_PAGE, KMEM_PAGE), KMEM_ERR_CANNOT_FLUSH);
    CHECK_EQ(kmem_space_destroy(&space), KMEM_ERR_BUSY);
    machine.may_not_wait = false;
    machine.cr3 = machine.tables.root;
    CHECK_EQ(kmem_space_destroy(&space), KMEM_OK);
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
    make_space(&other);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        CHECK(!kmem_page_map(i % 2 ? &space : nullptr, places[i], 0, KMEM_PAGE, KMEM_READ));
        CHECK(has_kernel_entry(&space, places[i]) && has_kernel_entry(&other, places[i]));
        CHECK(!kmem_page_protect(&space, places[i], KMEM_PAGE, KMEM_USER));
        CHECK(!kmem_page_unmap(nullptr, places[i], KMEM_PAGE));
        CHECK(has_kernel_entry(&space, places[i]) && has_kernel_entry(&other, places[i]));
    }
}
