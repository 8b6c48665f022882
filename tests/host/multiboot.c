/* The Multiboot parsers, on information that is built here word by word. */
#include "../suite/test.h"
#include <string.h>

#define MAGIC_1 0x2badb002
#define MAGIC_2 0x36d76289
#define INFO    0x100

#define PUT(at, ...)                                                                               \
    put(at, (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}))

static char ram[0x4000];
static struct kmem_boot_info info;

static size_t put(size_t at, const uint32_t *words, size_t len)
{
    memcpy(ram + at, words, len);
    return at + len;
}

static int parse(uint32_t magic)
{
    return kmem_parse_multiboot(&info, magic, INFO, (uintptr_t)ram, sizeof ram);
}

static bool has_range(uint64_t base, uint64_t length, bool usable)
{
    for (const struct kmem_range *range = info.ranges; range < info.ranges + info.range_count;
         range++)
        if (range->base == base && range->length == length && range->usable == usable)
            return true;
    return false;
}

BARE_TEST(multiboot_1_fields_count_only_with_their_flags)
{
    PUT(INFO, 0, 639, 7168, 0, 0x400, 1, 0x500, 1, 40, 0x700, 0, 52, 0x600, 0, 0, 0, 0x410);
    memcpy(ram + 0x400, "monitor", 8);
    memcpy(ram + 0x410, "loader", 7);
    PUT(0x500, 0x2000, 0x2100, 0x410, 0);
    /* The first entry is longer than the fields in it. */
    PUT(0x600, 24, 0, 1, 0x5000, 0, 1, 0xffff, 20, 0x9f000, 0, 0x1000, 0, 2);
    PUT(0x700, 0, 2, 0, 0x3000, 0, 0x80);

    CHECK(parse(MAGIC_1) == KMEM_OK && info.range_count == 1 && !*info.command_line);
    PUT(INFO, 1);
    CHECK(parse(MAGIC_1) == KMEM_OK && has_range(0, 639 * KIB, true) &&
          has_range(MIB, 7 * MIB, true));
    PUT(INFO, 0x126d);
    CHECK(parse(MAGIC_1) == KMEM_OK && !has_range(MIB, 7 * MIB, true) && !info.text_screen);
    CHECK(has_range(4 * GIB, 0x5000, true) && has_range(0x9f000, 0x1000, false));
    CHECK(has_range(0x2000, 0x100, false) && has_range(0x400, 8, false) &&
          has_range(0x3000, 0x80, false));
    CHECK(!strcmp(info.command_line, "monitor") && !strcmp(info.loader, "loader"));
    CHECK(info.module_count == 1 && info.modules[0].data == ram + 0x2000 &&
          info.modules[0].size == 0x100);
}

BARE_TEST(multiboot_2_steps_by_padded_tags_and_entry_sizes)
{
    size_t at = PUT(INFO + 8, 1, 10, 'x', 0, 2, 10, 'g', 0, 4, 16, 639, 7168), map_at;

    at = PUT(at, 3, 18, 0x2000, 0x2100, 'm', 0, 14, 28, 0, 0, 0, 0, 0, 0, 12, 16, 0, 0);
    at = PUT(at, 9, 84, 1, 64, 0, 0, 2, 0, 0, 0x3000, 0, 0, 0, 0x80, 0, 0, 0, 0, 0, 0, 0, 0);
    map_at = at = PUT(at, 8, 32, 0xb8000, 0, 160, 80, 25, 0x0210);
    at = PUT(at, 6, 80, 32, 0, 0, 1, 0x5000, 0, 1, 0, 9, 9, 0x9f000, 0, 0x1000, 0, 20, 0, 9, 9);
    at = PUT(at, 0, 8);
    PUT(INFO, (uint32_t)(at - INFO));

    CHECK(parse(MAGIC_2) == KMEM_OK && info.rsdp && info.text_screen);
    CHECK(has_range(4 * GIB, 0x5000, true) && has_range(0x9f000, 0x1000, false));
    CHECK(has_range(INFO, at - INFO, false) && has_range(0x3000, 0x80, false));
    CHECK(*info.command_line == 'x' && *info.loader == 'g' && *info.modules[0].name == 'm');
    CHECK(!has_range(MIB, 7 * MIB, true));
    PUT(map_at, 99);
    CHECK(parse(MAGIC_2) == KMEM_OK && has_range(MIB, 7 * MIB, true));
}

BARE_TEST(malformed_boot_information_is_refused)
{
    CHECK_EQ(parse(0x1badb002), KMEM_ERR_BAD_BOOT_INFO);
    PUT(INFO, 64, 0, 1, 0);
    CHECK_EQ(parse(MAGIC_2), KMEM_ERR_BAD_BOOT_INFO);
    PUT(INFO, 64, 0, 6, 40, 0, 0);
    CHECK_EQ(parse(MAGIC_2), KMEM_ERR_BAD_BOOT_INFO);
    PUT(INFO, 4, 0, 0, 0, sizeof ram);
    CHECK_EQ(parse(MAGIC_1), KMEM_ERR_BAD_BOOT_INFO);
    PUT(INFO, 8, 0, 0, 0, 0, KMEM_BOOT_MODULES + 1, 0x1000);
    CHECK_EQ(parse(MAGIC_1), KMEM_ERR_TOO_LARGE);
}
