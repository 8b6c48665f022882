/* Hooks may sleep and allocate, and some may be missing. */
#include "promise.h"

#define RAM (96 * MIB)

static size_t depth, deepest, hook_calls;

static void sleep_a_while(void)
{
    hook_calls++;
    for (size_t turns = 1 + random_below(4); turns--;)
        task_yield();
}

/* From many depths, so that tasks seem to be inside each other's hooks. */
static void allocate_from_depth(size_t frames)
{
    void *volatile block = nullptr;

    if (frames)
        allocate_from_depth(frames - 1);
    else
        block = MUST(random_below(2) ? kmalloc(50000) : kmalloc_aligned(9000, KMEM_PAGE));
    if (random_below(3) == 0)
        kfree(block);
}

static void allocate_from_many_depths(void)
{
    for (int i = 0; i < 150; i++)
        allocate_from_depth(random_below(24));
}

PROMISE(tasks_on_small_stacks_may_sleep_in_hooks, CALLS_OUT)
{
    memory_start(RAM);
    cpus_start(13);
    on_growth = on_return = sleep_a_while;
    tasks_run(13, 3 * KIB, allocate_from_many_depths);
    CHECK(hook_calls > 50 && kmem_check() == KMEM_OK);
}

/* Too much for any reserve, so it needs a hook in its turn. At some depth it may fail. */
static void allocate_in_hook(void)
{
    void *volatile scratch;

    hook_calls++;
    if (++depth > deepest)
        deepest = depth;
    scratch = kmalloc(300 * KIB);
    kfree(scratch);
    kmem_trim();
    depth--;
}

PROMISE(a_map_hook_that_allocates_nests_only_so_deep, CALLS_OUT)
{
    void *chain = nullptr;

    memory_start(RAM);
    on_growth = allocate_in_hook;
    CHECK(chain_grow(&chain, 700 * KIB, 30) == 30);
    CHECK(deepest > 1);
    CHECK_LE(deepest, KMEM_MAX_NESTING);
}

PROMISE(an_unmap_hook_that_allocates_nests_only_so_deep, CALLS_OUT)
{
    void *mappings[300] = {nullptr}, *chain = nullptr;

    memory_start(RAM);
    CHECK(chain_grow(&chain, 150 * KIB, 200) == 200);
    for (size_t i = 0; i < COUNT_OF(mappings) && supply == HOOKS; i++)
        mappings[i] = MUST(kmem_map(random_size(KMEM_PAGE, 128 * KIB), KMEM_WRITE | KMEM_GUARD));
    on_return = allocate_in_hook;
    interrupts_are_off = true;
    chain_free(&chain);
    for (size_t i = 0; i < COUNT_OF(mappings) && supply == HOOKS; i++)
        CHECK(kmem_unmap(mappings[i]) == KMEM_OK);
    interrupts_are_off = false;
    kmem_trim();
    CHECK(hook_calls);
    CHECK_LE(deepest, KMEM_MAX_NESTING);
    CHECK_LE(memory_used(), MIB);
}

/* A report gets one level more than a hook, so that misuse in the deepest hook is handled too. */
static void misuse_the_heap(const struct kmem_report *)
{
    CHECK_LE(++depth, KMEM_MAX_NESTING + 1);
    kfree(MUST(kmalloc(77)));
    panic_is_expected = depth > 1;
    kfree(MUST(&depth));
}

PROMISE(a_report_handler_that_causes_reports_ends_in_a_panic, REGION | HOOKS)
{
    memory_start(RAM);
    kfree(MUST(kmalloc(77)));
    kmem_set_report_handler(misuse_the_heap);
    kfree(MUST(&depth));
    fail("the handler returned from depth %zu", depth);
}

PROMISE(memory_that_cannot_go_back_is_used_again, CALLS_OUT)
{
    const size_t ram = 10 * MIB;
    void *chain = nullptr;

    hooks.unmap = nullptr;
    hooks.move = nullptr;
    source.give = nullptr;
    memory_start(ram);
    for (size_t size = 40 * KIB; size > 500; size /= 3) {
        CHECK_LE(ram / 4 * 3, chain_grow(&chain, size, SIZE_MAX) * (size + 256));
        chain_free(&chain);
        CHECK(kmem_trim() == 0 && kmem_stats().unmap_calls == 0);
    }
    if (supply == HOOKS)
        kfree(MUST(kmalloc(ram / 8 * 7)));
}
