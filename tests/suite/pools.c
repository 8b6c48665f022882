/* Pools. */
#include "sites.h"

static void *objects[600];

static struct kmem_pool *create(size_t size, size_t align)
{
    return MUST(kmem_pool_create("inode", size, align, nullptr));
}

TEST(pool_objects_are_aligned_distinct_and_counted)
{
    static const size_t shapes[][2] = {{1, 1},    {24, 8},      {48, 0},
                                       {100, 64}, {5000, 4096}, {65536, 0}};

    for (size_t shape = 0; shape < COUNT_OF(shapes); shape++) {
        size_t size = shapes[shape][0], align = shapes[shape][1];
        size_t count = size < KIB ? COUNT_OF(objects) : 20;
        struct kmem_pool *pool = create(size, align);

        for (size_t i = 0; i < count; i++) {
            objects[i] = MUST(kmem_pool_alloc(pool));
            CHECK_EQ((uintptr_t)objects[i] % (align ? align : 16), 0);
            pattern_fill(objects[i], size, i);
        }
        CHECK_EQ(kmem_pool_stats(pool).live, count);
        for (size_t i = 0; i < count; i++) {
            CHECK(pattern_holds(objects[i], size, i));
            kmem_pool_free(pool, objects[i]);
        }
        kmem_pool_free(pool, nullptr);
        CHECK_EQ(kmem_pool_stats(pool).live, 0);
        CHECK_EQ(kmem_check(), KMEM_OK);
        CHECK_EQ(kmem_pool_destroy(pool), KMEM_OK);
    }
}

TEST(pool_objects_have_no_header)
{
    struct kmem_pool *pool = create(32, 0);

    for (size_t i = 0; i < COUNT_OF(objects); i++)
        objects[i] = MUST(kmem_pool_alloc(pool));
    CHECK_LE(kmem_pool_stats(pool).backed, COUNT_OF(objects) * 33 + 2 * KMEM_PAGE);
    kmem_print_stats(capture_write, nullptr);
    CHECK(text_contains(capture_take(), "pool inode: 600 live of 32 bytes"));
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        kmem_pool_free(pool, objects[i]);
    kmem_pool_destroy(pool);
}

static void construct(void *object)
{
    pattern_fill(object, 40, 12);
}

TEST(a_pool_constructs_each_object)
{
    struct kmem_pool *pool = MUST(kmem_pool_create(nullptr, 40, 0, construct));

    for (int turn = 0; turn < 3; turn++) {
        void *object = MUST(kmem_pool_alloc(pool));

        CHECK(pattern_holds(object, 40, 12));
        set_bytes(object, 40, 0);
        kmem_pool_free(pool, object);
    }
    kmem_pool_destroy(pool);
}

TEST(a_pool_gives_memory_back_under_pressure)
{
    struct kmem_pool *pool = create(200, 0);
    void **chain = nullptr, **object;

    leave_only(MIB);
    kmem_set_idle_limit(GIB);
    for (; (object = kmem_pool_alloc(pool)); chain = object)
        *object = chain;
    CHECK(!kmalloc(MIB / 2));
    for (; (object = chain); kmem_pool_free(pool, object))
        chain = *object;
    kfree(MUST(kmalloc(MIB / 2)));
    kmem_pool_destroy(pool);
}

TEST(pool_misuse_is_reported)
{
    struct kmem_pool *pool = create(48, 0), *other = create(48, 0);
    char *object = MUST(kmem_pool_alloc(pool)), *second = MUST(kmem_pool_alloc(pool));
    char *block = MUST(kmalloc(48));

    kmem_pool_free(other, object);
    take_report(KMEM_INVALID_FREE);
    kmem_pool_free(pool, object + 16);
    take_report(KMEM_INVALID_FREE);
    kmem_pool_free(pool, block);
    take_report(KMEM_INVALID_FREE);
    kmem_pool_free(pool, &pool);
    take_report(KMEM_INVALID_FREE);
    kfree(opaque(object));
    take_report(KMEM_INVALID_FREE);
    CHECK_EQ(kmem_pool_destroy(pool), KMEM_ERR_BUSY);
    CHECK_EQ(take_report(KMEM_LEAK)->count, 2);

    kmem_pool_free(pool, object);
    kmem_pool_free(pool, object);
    CHECK_EQ(take_report(KMEM_DOUBLE_FREE)->address, object);
    kmem_pool_free(pool, second);
    kfree(block);
    CHECK(kmem_pool_destroy(pool) == KMEM_OK && kmem_pool_destroy(other) == KMEM_OK);
}

TEST(pool_objects_have_red_zones_in_debug)
{
    struct kmem_pool *pool;
    char *object;

    REQUIRE(debug_build(), "DEBUG=1");
    pool = create(20, 0);
    object = MUST(kmem_pool_alloc(pool));
    flip(object + 20);
    kmem_pool_free(pool, object);
    CHECK_EQ(take_report(KMEM_OVERFLOW)->address, object + 20);
    flip(object + 20);
    kmem_pool_free(pool, object);
    kmem_pool_destroy(pool);
}

TEST(bad_pools_are_refused)
{
    static struct kmem_pool *pools[KMEM_MAX_POOLS];

    CHECK(!kmem_pool_create("large", KMEM_MAX_POOL_OBJECT + 1, 0, nullptr));
    CHECK(!kmem_pool_create("odd", 8, 24, nullptr));
    for (size_t i = 0; i < KMEM_MAX_POOLS; i++)
        pools[i] =
            MUST(kmem_pool_create("a name that is longer than the room for it", 8, 0, nullptr));
    CHECK(!kmem_pool_create("one too many", 8, 0, nullptr));
    CHECK(!kmem_pool_stats(pools[0]).name[31]);
    for (size_t i = 0; i < KMEM_MAX_POOLS; i++)
        CHECK_EQ(kmem_pool_destroy(pools[i]), KMEM_OK);
}
