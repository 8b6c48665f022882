/* Statistics, the walk, and the text that the library prints. */
#include "test.h"

struct survey {
    uintptr_t last;
    size_t bytes[KMEM_GIVEN_BACK + 1], largest_free;
};

static bool survey_block(const struct kmem_block *block, void *context)
{
    struct survey *survey = context;

    EXPECT((uintptr_t)block->address > survey->last);
    survey->last = (uintptr_t)block->address;
    survey->bytes[block->state] += block->size + (block->size % KMEM_PAGE ? 8 : 0); /* its header */
    if (block->state == KMEM_FREE && block->size > survey->largest_free)
        survey->largest_free = block->size;
    return true;
}

TEST(statistics_agree_with_the_walk)
{
    void *chains[2] = {nullptr, nullptr};
    struct survey survey = {0, {0}, 0};
    struct kmem_stats before = kmem_stats(), stats;

    for (size_t size = 10; size < 100000; size *= 3) {
        chain_grow(&chains[0], size, 3);
        chain_grow(&chains[1], size, 2);
    }
    chain_free(&chains[0]);
    stats = kmem_stats();
    kmem_walk(survey_block, &survey);
    CHECK(stats.in_use > before.in_use + 190000 && stats.cached && stats.peak >= stats.backed);
    CHECK_EQ(survey.bytes[KMEM_FREE], stats.free);
    CHECK_EQ(survey.largest_free, stats.largest_free);
    if (!debug_build()) {
        CHECK_EQ(survey.bytes[KMEM_CACHED], stats.cached);
        CHECK_EQ(survey.bytes[KMEM_USED] + survey.bytes[KMEM_INTERNAL], stats.in_use);
    }
    chain_free(&chains[1]);
    CHECK_EQ(kmem_stats().in_use, before.in_use);
}

TEST(backed_bytes_are_those_that_the_machine_gave)
{
    size_t free_before = platform_free_memory(), backed_before = kmem_stats().backed;
    void *block = MUST(kmalloc(MIB));
    size_t taken = free_before - platform_free_memory();
    size_t backed = kmem_stats().backed - backed_before;

    kfree(block);
    CHECK_LE(MIB / 2, backed);
    CHECK_LE(backed, taken);
    CHECK_LE(taken, backed + 4 * KMEM_PAGE); /* page tables */
}

static bool churn_while_walking(const struct kmem_block *, void *context)
{
    void **chain = context;

    chain_free(chain);
    kmem_trim();
    return true;
}

TEST(a_walk_survives_a_visitor_that_frees)
{
    void *chain = nullptr;

    CHECK_EQ(chain_grow(&chain, 20000, 20), 20);
    kmem_walk(churn_while_walking, &chain);
    CHECK(!chain);
}

TEST(find_names_the_block_around_an_address)
{
    char *p = MUST(kmalloc(1000));
    struct kmem_block block;

    CHECK(kmem_find(p + 999, &block));
    CHECK(block.address == p && block.size == ksize(p) && block.state == KMEM_USED);
    CHECK(!kmem_find(&block, &block));
    kfree(opaque(p));
    CHECK(kmem_find(p, &block) && block.state == KMEM_CACHED);
}

TEST(the_heap_prints_itself)
{
    void *hole = MUST(kmalloc(200 * KIB)), *kept = MUST(kmalloc(123448));
    const char *text;

    kfree(hole);
    kmem_trim();
    kmem_print_walk(capture_write, nullptr);
    text = capture_take();
    CHECK(text_contains(text, " 123448 used\n") &&
          text_contains(text, "given back") == gives_back());
    kmem_print_stats(capture_write, nullptr);
    text = capture_take();
    CHECK(text_contains(text, "fragmentation") && text_contains(text, "131072         1"));
    kmem_print_map(capture_write, nullptr, false);
    text = capture_take();
    CHECK(text_contains(text, "##") && text_contains(text, "__") == gives_back());
    CHECK(!text_contains(text, "\033"));
    CHECK_EQ(text_contains(text, "frames"), platform_tables() != nullptr);
    kmem_print_map(capture_write, nullptr, true);
    CHECK(text_contains(capture_take(), "\033[31m#"));
    kfree(kept);
}

__attribute__((format(printf, 1, 2))) static const char *formatted(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    kmem_format(capture_write, nullptr, format, args);
    va_end(args);
    return capture_take();
}

TEST(the_formatter_matches_printf)
{
    CHECK(text_begins(formatted("%d %ld %u %zx", -5, INT64_MIN, 7U, SIZE_MAX),
                      "-5 -9223372036854775808 7 ffffffffffffffff"));
    CHECK(text_begins(
        formatted("%-4s|%4s|%04x|%.*s|%c%%|%p", "a", "b", 255U, 2, "%s%n", 'c', (void *)16),
        "a   |   b|00ff|%s|c%|0x10"));
    CHECK(text_contains(formatted("%300s|", "end") + 297, "end|"));
}

TEST(the_formatter_stops_at_a_conversion_that_is_cut_short)
{
    const char *text = formatted(opaque("kept%-5l\0lost"), 0);

    CHECK(text_begins(text, "kept") && !text[4]);
}

TEST(every_error_has_a_name_and_a_message)
{
    for (int error = KMEM_ERR_NEEDS_DEBUG; error < 0; error++) {
        CHECK(text_begins(kmem_error_name(error), "KMEM_ERR_"));
        CHECK(text_contains(kmem_error_message(error), " "));
    }
    CHECK(text_begins(kmem_error_name(KMEM_ERR_NEEDS_DEBUG), "KMEM_ERR_NEEDS_DEBUG"));
    CHECK(text_begins(kmem_error_name(1), "unknown") &&
          text_begins(kmem_error_name(-99), "unknown"));
}
