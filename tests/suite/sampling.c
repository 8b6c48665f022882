/* The sampled profile of the default build. */
#include "sites.h"

static uint64_t read_figure(const char *text, const char *after)
{
    uint64_t figure = 0;

    while (*text && !text_begins(text, after))
        text++;
    while (text[-1] >= '0' && text[-1] <= '9')
        text--;
    for (; *text >= '0' && *text <= '9'; text++)
        figure = figure * 10 + (uint64_t)(*text - '0');
    return figure;
}

/* The first total is of blocks. */
static uint64_t bytes_in_profile(void)
{
    kmem_print_usage(capture_write, nullptr);
    return read_figure(capture_take(), " bytes in ");
}

static void start_sampling(size_t period)
{
    REQUIRE(!debug_build(), "the default build");
    CHECK_EQ(kmem_sample(period), KMEM_OK);
}

TEST(sampling_estimates_what_is_live_despite_churn)
{
    void *chain = nullptr;

    start_sampling(8 * KIB);
    for (int i = 0; i < 2000; i++) {
        kfree(MUST(kmalloc(3000)));
        CHECK_EQ(chain_grow(&chain, 500, 1), 1);
    }
    CHECK(bytes_in_profile() > 700000 && bytes_in_profile() < 1300000);
    chain_free(&chain);
    CHECK_EQ(bytes_in_profile(), 0);
    CHECK_EQ(kmem_sample(0), KMEM_OK);
}

TEST(a_sampled_block_is_like_any_other)
{
    struct kmem_block shown;
    char *p, *page;

    start_sampling(1);
    p = MUST(kzalloc(100));
    page = MUST(kmalloc_aligned(KMEM_PAGE, KMEM_PAGE));
    CHECK(ksize(p) >= 100 && kmem_find(p, &shown) && shown.state == KMEM_USED);
    CHECK_EQ(bytes_in_profile(), 100 + KMEM_PAGE);
    faulty_site(p + 16);
    take_report(KMEM_INVALID_FREE);
    p = MUST(krealloc(p, 50000));
    CHECK(kmem_resize(p, 40000) && kmem_check() == KMEM_OK);
    CHECK_EQ(bytes_in_profile(), 40000 + KMEM_PAGE);
    kmem_free_sized(p, 40000);
    kfree(page);
    CHECK_EQ(bytes_in_profile(), 0);
    CHECK_EQ(kmem_sample(0), KMEM_OK);
}

/* There are more of them than the ledger has room of its own for. */
TEST(samples_outlive_the_sampling)
{
    struct kmem_pool *pool;
    void *chain = nullptr, *first, *second;

    start_sampling(1);
    pool = MUST(kmem_pool_create("sampled", 40, 0, nullptr));
    first = MUST(kmem_pool_alloc(pool));
    second = MUST(kmem_pool_alloc(pool));
    kmem_pool_free(pool, first);
    CHECK_EQ(chain_grow(&chain, 24, 600), 600);
    kmem_print_usage(capture_write, nullptr);
    CHECK(text_contains(capture_take(), "  40 bytes in 1 pool object\n"));
    CHECK_EQ(kmem_sample(0), KMEM_OK);
    chain_free(&chain);
    kmem_pool_free(pool, second);
    CHECK_EQ(kmem_pool_destroy(pool), KMEM_OK);
    kmem_print_usage(capture_write, nullptr);
    CHECK(text_contains(capture_take(), "need kmem_sample"));
    CHECK_EQ(kmem_sample(SIZE_MAX), KMEM_ERR_TOO_LARGE);
}

static void churn_while_switching(unsigned cpu)
{
    for (size_t round = 0; round < 200; round++) {
        void *chain = nullptr;

        if (cpu == 0)
            EXPECT(kmem_sample(round % 2 ? 0 : 256) == KMEM_OK);
        EXPECT(chain_grow(&chain, 24 + round, 20) == 20);
        chain_free(&chain);
    }
}

TEST(sampling_starts_and_stops_under_load)
{
    start_sampling(256);
    platform_on_all_cpus(churn_while_switching);
    CHECK_EQ(kmem_check(), KMEM_OK);
}
