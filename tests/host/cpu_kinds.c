/* CPUs of other kinds: their PAT, global pages, address width and depth of paging. */
#include "paging.h"

static struct kmem_tables space;

static uint64_t leaf_entry(uintptr_t virt)
{
    uint64_t entry = machine.tables.root;

    for (unsigned shift = 39; shift >= 12 && !(entry & 0x80); shift -= 9)
        entry = ((uint64_t *)platform_physical(entry & 0x000ffffffffff000))[virt >> shift & 511];
    return entry;
}

static void check_maps_as(unsigned flags, size_t size, uint64_t mask, uint64_t bits)
{
    CHECK_EQ(kmem_page_map(nullptr, OWN, 0, size, flags | KMEM_LARGE), KMEM_OK);
    CHECK_EQ(kmem_page_protect(nullptr, OWN, size, KMEM_WRITE), KMEM_OK);
    CHECK_EQ(leaf_entry(OWN) & mask, bits);
    CHECK_EQ(kmem_page_unmap(nullptr, OWN, size), KMEM_OK);
}

TEST(write_combining_pages_follow_the_pat)
{
    CHECK_EQ(kmem_page_map(nullptr, OWN, 0, KMEM_PAGE, KMEM_WRITE_COMBINING), KMEM_ERR_UNSUPPORTED);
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
    CHECK_EQ(kmem_page_map(nullptr, OWN, 0, KMEM_PAGE, KMEM_GLOBAL), KMEM_ERR_UNSUPPORTED);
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

    CHECK_EQ(kmem_page_map(nullptr, OWN, last, 2 * KMEM_PAGE, 0), KMEM_ERR_BAD_ADDRESS);
    CHECK_EQ(kmem_page_map(nullptr, OWN, last + KMEM_PAGE, KMEM_PAGE, 0), KMEM_ERR_BAD_ADDRESS);
    CHECK(!kmem_page_map(nullptr, OWN, last, KMEM_PAGE, 0) &&
          !kmem_page_unmap(nullptr, OWN, KMEM_PAGE));
}

TEST(five_level_page_tables_are_refused)
{
    const struct kmem_tables *tables = &machine.tables;

    machine.cr3 = KMEM_NO_FRAME;
    CHECK_EQ(kmem_page_map(tables, OWN, 0, KMEM_PAGE, 0), KMEM_ERR_UNSUPPORTED);
    CHECK_EQ(kmem_page_protect(tables, OWN, KMEM_PAGE, 0), KMEM_ERR_UNSUPPORTED);
    CHECK_EQ(kmem_page_unmap(tables, OWN, KMEM_PAGE), KMEM_ERR_UNSUPPORTED);
    CHECK_EQ(kmem_page_translate(tables, OWN, nullptr, nullptr), KMEM_ERR_UNSUPPORTED);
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
