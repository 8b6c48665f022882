/* The order of flushing and freeing. No emulator shows it, since none caches upper-level entries.
 */
#include "paging.h"

static uintptr_t watched;
static size_t free_at_start, unlinked_at_last_flush;

static void check_only_flushed_frames_are_free(void)
{
    EXPECT(kmem_frame_stats().free - free_at_start <= unlinked_at_last_flush);
    unlinked_at_last_flush = frames_unlinked(watched);
}

TEST(frames_and_tables_are_freed_only_after_their_flush)
{
    char *page = MUST(kmem_map(KMEM_PAGE, KMEM_WRITE));

    watched = (uintptr_t)page;
    CHECK_EQ(frames_unlinked(watched), 0);
    free_at_start = kmem_frame_stats().free;
    machine.on_flush = check_only_flushed_frames_are_free;
    kmem_unmap(page);
    machine.on_flush = nullptr;
    check_only_flushed_frames_are_free();
    CHECK_EQ(kmem_frame_stats().free, free_at_start + 3); /* the window keeps its top table */
}

static void allocate_during_flush(void)
{
    char *p;

    machine.on_flush = nullptr;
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

static size_t tables_linked;

/* The page and its table are unlinked, and the table awaits this flush. */
static void put_back_during_flush(void)
{
    if (frames_unlinked(OWN) != 2)
        return;
    machine.on_flush = nullptr;
    EXPECT(!kmem_page_map(nullptr, OWN + KMEM_PAGE, MIB, KMEM_PAGE, 0));
    tables_linked = 4 - frames_unlinked(OWN);
}

TEST(a_table_that_is_put_back_during_its_flush_is_not_freed)
{
    CHECK(!kmem_page_map(nullptr, OWN, 2 * MIB, KMEM_PAGE, 0));
    machine.on_flush = put_back_during_flush;
    CHECK(!kmem_page_unmap(nullptr, OWN, KMEM_PAGE) && tables_linked == 3);
    CHECK_EQ(kmem_virt_to_phys((void *)(OWN + KMEM_PAGE)), MIB);
    CHECK(!kmem_page_unmap(nullptr, OWN + KMEM_PAGE, KMEM_PAGE));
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
