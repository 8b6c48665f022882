/* What the kernel made of the machine at boot. */
#include "../suite/sites.h"
#include "memory.h"
#include "text.h"

static char *direct_alias(char *in_image)
{
    return (char *)((uintptr_t)in_image - KERNEL_BASE + DIRECT_MAP);
}

TEST(code_is_read_only_and_data_does_not_run)
{
    static uint8_t in_data = 0xc3; /* ret */

    CHECK(!platform_faults(image_start, READS) && platform_faults(image_start, WRITES));
    CHECK(platform_faults(direct_alias(image_start), WRITES));
    CHECK(platform_faults(text_end, WRITES) && platform_faults(text_end, EXECUTES));
    CHECK(!platform_faults(&in_data, WRITES) && platform_faults(&in_data, EXECUTES));
    CHECK(platform_faults(direct_alias((char *)&in_data), EXECUTES));
    CHECK(platform_faults(opaque(nullptr), READS) && platform_faults(boot_stack_guard, READS));
}

TEST(the_direct_map_covers_all_ram)
{
    for (size_t i = 0; i < boot_info.range_count; i++) {
        const struct kmem_range *range = &boot_info.ranges[i];

        for (uint64_t at = 0; range->usable && at < range->length; at += range->length / 7 + 1) {
            uint64_t phys = 0;

            kmem_page_translate(&kernel_tables, DIRECT_MAP + range->base + at, &phys, nullptr);
            CHECK_EQ(phys, range->base + at);
        }
    }
}

static uint64_t checksum(uint64_t sum, const char *bytes, size_t len)
{
    while (len--)
        sum = sum * 31 + (uint8_t)*bytes++;
    return sum;
}

static uint64_t checksum_text(uint64_t sum, const char *text)
{
    size_t len = 0;

    while (text[len])
        len++;
    return checksum(sum, text, len);
}

static uint64_t checksum_boot_data(void)
{
    uint64_t sum = checksum_text(checksum_text(0, boot_info.command_line), boot_info.loader);

    for (size_t i = 0; i < boot_info.module_count; i++) {
        const struct kmem_module *module = &boot_info.modules[i];

        sum = checksum_text(checksum(sum, module->data, module->size), module->name);
    }
    return checksum(sum, text_end, (size_t)(rodata_end - text_end));
}

static bool is_usable(uint64_t frame)
{
    bool usable = false;

    for (size_t i = 0; i < boot_info.range_count; i++) {
        const struct kmem_range *range = &boot_info.ranges[i];

        if (!range->usable && frame < range->base + range->length &&
            range->base < frame + KMEM_PAGE)
            return false;
        usable |= range->usable && frame >= range->base &&
                  frame + KMEM_PAGE <= range->base + range->length;
    }
    return usable;
}

/* Loaders put their data low, so those are the frames to overwrite. */
TEST(overwriting_every_low_frame_spares_the_boot_data)
{
    uint64_t before = checksum_boot_data(), chain = KMEM_NO_FRAME, frame;

    while ((frame = kmem_frames_alloc(1, 0, 16 * MIB)) != KMEM_NO_FRAME) {
        EXPECT(is_usable(frame));
        memset(platform_physical(frame), 0xcc, KMEM_PAGE);
        *(uint64_t *)platform_physical(frame) = chain;
        chain = frame;
    }
    EXPECT(chain != KMEM_NO_FRAME && checksum_boot_data() == before);
    for (; (frame = chain) != KMEM_NO_FRAME; kmem_frame_free(frame))
        chain = *(uint64_t *)platform_physical(frame);
}

TEST(reports_name_functions)
{
    const struct kmem_report *report;

    faulty_site((void *)16);
    report = take_report(KMEM_INVALID_FREE);
    REQUIRE(report->here.pc[1], "a port with backtraces");
    kmem_print_report(report, capture_write, nullptr);
    const char *text = capture_take();
    CHECK(text_contains(text, " faulty_site+0x") &&
          text_contains(text, " reports_name_functions+0x"));
}

TEST(write_protecting_part_of_a_block_is_safe)
{
    char *before, *p, *after;
    uintptr_t page;

    REQUIRE(gives_back(), "a port that unmaps");
    before = MUST(kmalloc(20000));
    p = MUST(kmalloc_aligned(2 * KMEM_PAGE, KMEM_PAGE));
    after = MUST(kmalloc(20000));
    page = (uintptr_t)p;
    CHECK_EQ(kmem_page_protect(&kernel_tables, page, 2 * KMEM_PAGE, KMEM_READ), KMEM_OK);
    kfree(before);
    kfree(after);
    kmem_trim();
    CHECK_EQ(kmem_check(), KMEM_OK);
    CHECK_EQ(kmem_page_protect(&kernel_tables, page, 2 * KMEM_PAGE, KMEM_WRITE), KMEM_OK);
    kfree(p);
}

TEST(the_stack_and_the_bss_are_roots)
{
    static void *volatile in_bss;
    void *volatile on_stack;
    struct kmem_leaks found;

    REQUIRE(debug_build() && !kmem_count_live().blocks, "DEBUG=1, and an empty heap");
    in_bss = MUST(kmalloc(10));
    on_stack = MUST(kmalloc(10));
    CHECK(kmem_scan_leaks(&found) == KMEM_OK && !found.blocks);
    kfree(in_bss);
    kfree(on_stack);
}
