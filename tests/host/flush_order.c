/* No emulator caches upper-level entries, so the order of flushing and freeing is checked here. */
#include "../suite/test.h"
#include "machine.h"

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
