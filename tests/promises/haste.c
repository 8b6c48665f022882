/* A steady load of mixed sizes seldom takes the lock, and the room that it gets harms nothing. */
#include "promise.h"

#define RAM   (512 * MIB)
#define TURNS ((size_t)100000)

static struct slot {
    char *p;
    size_t size;
} slots[500];

struct load {
    size_t count, least, most, turns_per_lock;
    bool aligned, resized;
};

static const struct load small = {500, 16, 500, 200, false, false},
                         mixed = {500, 16, 16000, 20, false, false},
                         large = {32, 20000, 140000, 20, false, false},
                         aligned = {500, 1, 4000, 20, true, false},
                         long_and_aligned = {200, 7000, 16400, 10, true, false},
                         resized = {500, 16, 6000, 20, false, true};

/* Every block keeps its ends, and goes by a sized free with the size that was asked for. */
static void take_turn(const struct load *load)
{
    struct slot *slot = &slots[random_below(load->count)];
    size_t size = load->least + random_below(load->most - load->least);
    size_t align = load->aligned ? (size_t)32 << random_below(7) : 16;

    CHECK(!slot->p || (slot->p[0] == (char)slot->size && slot->p[slot->size - 1] == slot->p[0]));
    if (load->resized && slot->p && random_below(8)) {
        slot->p = MUST(krealloc(slot->p, size));
        CHECK(slot->p[0] == (char)slot->size);
    } else {
        kmem_free_sized(slot->p, slot->size);
        slot->p = MUST(load->aligned ? kmalloc_aligned(size, align) : kmalloc(size));
    }
    CHECK((uintptr_t)slot->p % align == 0 && ksize(slot->p) >= size);
    CHECK_LE(ksize(slot->p), size + (load->resized ? size : size / 8) + align + 64);
    slot->size = size;
    slot->p[0] = slot->p[size - 1] = (char)size;
}

static void run(const struct load *load, size_t turns)
{
    while (turns--)
        take_turn(load);
}

static void free_slots(void)
{
    for (struct slot *slot = slots; slot < slots + COUNT_OF(slots); slot++) {
        kmem_free_sized(slot->p, slot->size);
        slot->p = nullptr;
    }
}

static bool sizes_are_rounded(void)
{
    void *p = MUST(kmalloc(4200));
    size_t size = ksize(p);

    kfree(p);
    return size > kmem_round_size(4200) + 16;
}

static void start(size_t ram)
{
    NEEDS(!build.debug);
    memory_start(ram);
    cpus_start(1);
}

PROMISE(steady_loads_seldom_take_the_lock, HOOKS)
{
    const struct load *loads[] = {&small, &mixed, &large, &aligned, &long_and_aligned, &resized};

    NEEDS(build.per_cpu);
    start(RAM);
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        run(loads[i], 5 * TURNS);
        locks_taken = 0;
        run(loads[i], TURNS);
        CHECK_LE(locks_taken, TURNS / loads[i]->turns_per_lock);
        free_slots();
        CHECK(kmem_check() == KMEM_OK);
        kmem_trim();
    }
}

PROMISE(the_lists_serve_aligned_blocks_again_after_a_load_has_ended, HOOKS)
{
    static void *blocks[20000];

    NEEDS(build.per_cpu);
    start(RAM);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i] = MUST(kmalloc(200));
        kfree(MUST(kmalloc(200))); /* or it would pass for a loop */
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        kfree(blocks[i]);
    CHECK(kmem_stats().cached == 0);
    locks_taken = 0;
    for (size_t i = 0; i < TURNS; i++)
        kfree(MUST(kmalloc_aligned(200, 64)));
    CHECK_LE(locks_taken, TURNS / 200);
}

static void replace_each(struct kmem_pool *pool, void **blocks, size_t count)
{
    for (size_t i = 0, at = 0; i < count; i++, at = (at + 7919) % count) {
        if (at % 8) {
            kfree(blocks[at]);
            blocks[at] = MUST(kmalloc(3000));
        } else {
            kmem_pool_free(pool, blocks[at]);
            blocks[at] = MUST(kmem_pool_alloc(pool));
        }
    }
}

PROMISE(frees_in_a_large_heap_with_holes_seldom_take_the_lock, HOOKS)
{
    static void *blocks[150000];
    void *gaps[10];
    struct kmem_pool *pool;

    NEEDS(build.per_cpu);
    start(RAM);
    pool = MUST(kmem_pool_create("objects", 1000, 16, nullptr));
    for (size_t i = 0, each = COUNT_OF(blocks) / COUNT_OF(gaps); i < COUNT_OF(blocks); i++) {
        blocks[i] = MUST(i % 8 ? kmalloc(3000) : kmem_pool_alloc(pool));
        if (i % each == 0)
            gaps[i / each] = MUST(kmalloc(20000));
    }
    for (size_t i = 0; i < COUNT_OF(gaps); i++)
        kfree(gaps[i]);
    CHECK(kmem_trim() >= COUNT_OF(gaps) * KMEM_PAGE);
    replace_each(pool, blocks, COUNT_OF(blocks));
    locks_taken = 0;
    replace_each(pool, blocks, COUNT_OF(blocks));
    CHECK_LE(locks_taken, COUNT_OF(blocks) / 50);
}

PROMISE(sizes_are_exact_again_after_a_trim_and_in_time, GROWING)
{
    start(RAM);
    run(&mixed, TURNS);
    CHECK(sizes_are_rounded());
    kmem_trim();
    CHECK(!sizes_are_rounded());

    run(&mixed, TURNS);
    free_slots();
    CHECK(sizes_are_rounded());
    for (size_t i = 0; i < 400 * TURNS; i++)
        kfree(kmalloc(100));
    MUST(kmalloc(MIB));
    CHECK(!sizes_are_rounded());
}

PROMISE(sizes_are_not_rounded_once_memory_is_scarce, HOOKS | TABLES)
{
    start(RAM / 8);
    run(&mixed, TURNS);
    CHECK(sizes_are_rounded());
    for (size_t i = 0; i < RAM / 8 / 4 / MIB; i++)
        MUST(kmalloc(MIB));
    run(&mixed, TURNS);
    CHECK(!sizes_are_rounded());
}

PROMISE(a_request_is_not_refused_for_the_room_that_it_would_get, HOOKS)
{
    void *hole;

    start(RAM);
    hole = MUST(kmalloc(132 * KIB));
    MUST(kmalloc(132 * KIB));
    run(&mixed, TURNS);
    while (kmem_alloc(64 * KIB, 16, KMEM_NO_GROW))
        continue;
    kfree(hole);
    CHECK(sizes_are_rounded());
    CHECK(kmem_alloc(131 * KIB, 16, KMEM_NO_GROW) == hole);
}

PROMISE(a_wrong_size_is_reported_in_haste_too, HOOKS)
{
    static const size_t pairs[][2] = {{200, 150}, {4096, 1000}, {40000, 15000}, {40000, 50000}};

    start(RAM);
    count_reports();
    run(&mixed, TURNS);
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        kmem_free_sized(MUST(kmalloc(pairs[i][0])), pairs[i][1]);
        CHECK(take_reports() == 1 && last_report == KMEM_WRONG_SIZE);
    }
}
