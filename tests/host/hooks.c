/* Height 2, with hooks that fail, allocate, and hand out dirty pages. */
#include "../suite/model.h"
#include "machine.h"
#include <sys/mman.h>

#define WINDOW_SIZE GIB

static struct {
    size_t calls, failing_call, mapped, map_calls;
    void *(*nested)(void);
    void *records;
    bool lock_held;
} host;

static bool host_agrees(void)
{
    EXPECT(!machine.locked);
    return ++host.calls != host.failing_call;
}

static bool host_protect(void *addr, size_t len, unsigned flags)
{
    return host_agrees() && !mprotect(addr, len, PROT_READ | (flags & KMEM_WRITE ? PROT_WRITE : 0));
}

static bool host_map(void *addr, size_t len, unsigned flags)
{
    /* A host whose paging lock is already held by the caller can only refuse. */
    if (host.lock_held || (host.nested && !host.nested()) || !host_protect(addr, len, flags))
        return false;
    set_bytes(addr, len, 0xdd);
    host.mapped += len;
    host.map_calls++;
    return true;
}

static bool host_unmap(void *addr, size_t len)
{
    if (!host_agrees())
        return false;
    host.mapped -= len;
    return !mprotect(addr, len, PROT_NONE);
}

static bool host_move(void *from, void *to, size_t len)
{
    if (!host_agrees())
        return false;
    mprotect(to, len, PROT_READ | PROT_WRITE);
    __builtin_memcpy(to, from, len);
    return !mprotect(from, len, PROT_NONE);
}

static void start_with_hooks(void)
{
    struct kmem_hooks hooks = {host_map, host_unmap, host_protect, host_move, 0, false, false};
    void *window =
        mmap(nullptr, WINDOW_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    CHECK_EQ(kmem_init_hooks(window, WINDOW_SIZE, &hooks), KMEM_OK);
}

BARE_TEST(nearly_a_page_takes_one_growth_of_an_empty_heap)
{
    start_with_hooks();
    for (size_t k = 0; k <= 64; k++) {
        kfree(MUST(kmalloc(KMEM_PAGE - k)));
        CHECK_EQ(host.map_calls, k + 1);
        kmem_trim();
        CHECK_EQ(host.mapped, 0);
    }
}

static void use_every_hook(void)
{
    char *large = kmalloc(MIB + 5000), *small = kzalloc(30000), *grown = nullptr;
    char *pages = kmem_map(2 * KMEM_PAGE, KMEM_READ), *lease = kmem_sbrk(9000);

    CHECK(!small || all_bytes_are(small, 30000, 0));
    CHECK(!pages || all_bytes_are(pages, 2 * KMEM_PAGE, 0));
    if (pages && kmem_protect(pages, KMEM_WRITE) == KMEM_OK)
        *pages = 1;
    if (lease != (void *)-1)
        CHECK(all_bytes_are(lease, 9000, 0) && kmem_brk(lease) == KMEM_OK);
    if (large) {
        pattern_fill(large, MIB + 5000, 16);
        grown = krealloc(opaque(large), 2 * MIB);
        CHECK(pattern_holds(grown ? grown : large, MIB + 5000, 16));
    }
    kfree(grown ? grown : large);
    kmem_trim();
    kfree(small);
    kmem_unmap(pages);
}

BARE_TEST(failing_each_hook_call_in_turn_leaves_the_heap_whole)
{
    start_with_hooks();
    do {
        host.calls = 0;
        host.failing_call++;
        use_every_hook();
        CHECK_EQ(kmem_check(), KMEM_OK);
        kmem_trim();
        kmem_trim();
        CHECK_EQ(host.mapped, 0);
    } while (host.calls >= host.failing_call);
    CHECK_LE(12, host.failing_call);
}

static void *allocate_a_record(void)
{
    void **record = kmalloc(100);

    if (record) {
        *record = host.records;
        host.records = record;
    }
    return record;
}

BARE_TEST(a_map_hook_that_allocates_never_hangs)
{
    start_with_hooks();
    host.nested = allocate_a_record;
    CHECK(!kmalloc(10)); /* the hook needs memory to get any */
}

BARE_TEST(a_map_hook_can_allocate_though_the_heap_is_full)
{
    static char seed[4096];
    void *chain = nullptr;

    CHECK_EQ(kmem_add_region(seed, sizeof seed), KMEM_OK);
    start_with_hooks();
    host.nested = allocate_a_record;
    /* Blocks of the hook's own size leave it no crumbs. */
    CHECK_EQ(chain_grow(&chain, 100, 50000), 50000);
    CHECK_EQ(kmem_check(), KMEM_OK);
}

BARE_TEST(a_map_hook_can_allocate_though_growth_leaves_nothing_over)
{
    static char seed[4096];
    void *chain = nullptr;

    CHECK_EQ(kmem_add_region(seed, sizeof seed), KMEM_OK);
    start_with_hooks();
    host.nested = allocate_a_record;
    CHECK_EQ(chain_grow(&chain, 64 * KIB - 8, 200), 200);
    CHECK_EQ(kmem_check(), KMEM_OK);
}

BARE_TEST(a_break_that_fails_to_rise_still_owes_what_it_had_put_off)
{
    start_with_hooks();
    CHECK(kmem_sbrk(5 * KMEM_PAGE) != (void *)-1);
    machine.may_not_wait = host.lock_held = true;
    CHECK(kmem_sbrk(-4 * (intptr_t)KMEM_PAGE) != (void *)-1 && kmem_sbrk(MIB) == (void *)-1);
    CHECK_EQ(host.mapped, 5 * KMEM_PAGE);
    machine.may_not_wait = host.lock_held = false;
    CHECK(kmem_trim() == 4 * KMEM_PAGE && host.mapped == KMEM_PAGE);
}

BARE_TEST(a_caller_that_holds_the_paging_lock_gets_success_or_null)
{
    void *chain = nullptr;

    start_with_hooks();
    CHECK(kmalloc(10));
    host.lock_held = true;
    CHECK(chain_grow(&chain, 100, SIZE_MAX));
    host.calls = 0;
    CHECK(!kmem_alloc(100, 16, KMEM_NO_GROW) && !host.calls);
    host.lock_held = false;
    CHECK(kmalloc(100));
}

BARE_TEST(the_model_passes_on_dirty_pages)
{
    struct model model = {nullptr, 3 * MIB, false, random_start(0), 0, {{nullptr, 0, 0}}};

    start_with_hooks();
    kmem_set_idle_limit(MIB);
    for (int step = 0; step < 20000; step++) {
        machine.may_not_wait = step / 1000 % 2;
        model_step(&model);
    }
    machine.may_not_wait = false;
    model_finish(&model);
    kmem_trim();
    CHECK(host.mapped == 0 && kmem_check() == KMEM_OK);
    /* Another CPU could see a lazy page before it was zeroed. */
    CHECK(!kmem_map(KMEM_PAGE, KMEM_WRITE | KMEM_LAZY));
}
