/* A shrinker is asked whenever it could help, and only then. */
#include "promise.h"

#define RAM   (12 * MIB)
#define ENTRY 2900

static void *cache;
static size_t shrinker_calls;
static struct kmem_pool *pool;

/* It sleeps with an entry in hand, as one that writes pages back would. */
static bool evict_slowly(struct kmem_shrinker *, size_t wanted)
{
    size_t freed = 0;

    shrinker_calls++;
    for (void **entry; freed < wanted + 40 * KIB && (entry = cache); freed += ENTRY) {
        cache = *entry;
        task_yield();
        kfree(entry);
    }
    return freed;
}

static struct kmem_shrinker shrinker = {.shrink = evict_slowly};

static void use_another_call(size_t turn)
{
    if (turn % 4 == 0)
        kfree(MUST(krealloc(MUST(kzalloc(100)), 70 * KIB)));
    else if (turn % 4 == 1)
        kmem_pool_free(pool, MUST(kmem_pool_alloc(pool)));
    else if (turn % 4 == 2 && (supply & WINDOWED))
        CHECK(kmem_unmap(MUST(kmem_map(5 * KMEM_PAGE, KMEM_WRITE))) == KMEM_OK);
    else
        kfree(MUST(kmalloc_aligned(KMEM_PAGE, KMEM_PAGE)));
}

static void fill_the_cache(void)
{
    for (size_t i = 0; i < 4000; i++) {
        void **entry = MUST(kmalloc(ENTRY));

        *entry = cache;
        cache = entry;
        if (i % 50 == 0)
            use_another_call(i / 50);
        task_yield();
    }
}

PROMISE(nothing_fails_while_another_task_is_in_the_shrinker, ANY_SUPPLY)
{
    memory_start(RAM);
    cpus_start(5);
    pool = MUST(kmem_pool_create("beside the cache", 5000, 0, nullptr));
    CHECK(kmem_add_shrinker(&shrinker) == KMEM_OK);
    tasks_run(5, 64 * KIB, fill_the_cache);
    CHECK(shrinker_calls && kmem_check() == KMEM_OK);
}

PROMISE(a_refused_request_reaches_no_shrinker, ANY_SUPPLY)
{
    memory_start(RAM);
    CHECK(chain_grow(&cache, ENTRY, 100) == 100 && kmem_add_shrinker(&shrinker) == KMEM_OK);
    if (supply != TABLES) /* the hooks have no `protect`, and the others no window */
        CHECK(!kmem_map(7 * KMEM_PAGE, KMEM_READ) && !kmem_map(100, KMEM_EXEC | KMEM_GUARD));
    CHECK(!kmem_map(KMEM_PAGE, KMEM_WRITE | KMEM_USER) && !kmem_map(0, KMEM_WRITE));
    CHECK(!kmem_alloc(64, 16, KMEM_EXEC) && !kmalloc_aligned(64, 48));
    CHECK(!kmalloc(KMEM_MAX_SIZE + 1) && !kcalloc(SIZE_MAX / 2, 3));
    CHECK(!kmem_alloc(2 * RAM, 16, KMEM_NO_GROW) && !kmem_pool_create("odd", 64, 24, nullptr));
    CHECK(kmem_frames_alloc(1, 3 * KMEM_PAGE, KMEM_NO_LIMIT) == KMEM_NO_FRAME);
    CHECK_LE(shrinker_calls, 0);
    kfree(MUST(kmalloc(RAM - 200 * KIB)));
    CHECK(shrinker_calls);
}
