/* Misuse is reported, and after it no call hangs, faults or hands out a block twice. */
#include "sim.h"

#define BLOCKS 200

static char *blocks[BLOCKS];

static void fill(size_t size)
{
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i] = kmalloc(size);
        if (blocks[i])
            set_live(blocks[i], size, true);
    }
}

static void empty(size_t size, size_t stride)
{
    for (size_t i = 0; i < BLOCKS; i += stride) {
        if (blocks[i])
            set_live(blocks[i], size, false);
        kfree(blocks[i]);
        blocks[i] = nullptr;
    }
}

static void expect_a_report(void)
{
    if (!reports_seen)
        finding("misuse was not reported");
}

static void free_twice(size_t size)
{
    /* Once a bare block has been freed, nothing tells a forged header before it from a real one. */
    void *p = sim.forges_headers || one_in(2) ? kmalloc(size) : kmalloc_aligned(PAGE, PAGE);

    if (!p)
        return;
    kfree(p);
    if (one_in(2))
        kmem_trim();
    kfree(p); /* NOLINT(clang-analyzer-unix.Malloc) */
    expect_a_report();
}

/* Changes one byte of a freed block's links, or of the header before them. */
static void write_after_free(size_t size)
{
    char *victim;
    bool in_header = !KMEM_DEBUG && one_in(3);

    fill(size);
    victim = blocks[2 * below(BLOCKS / 2)];
    empty(size, 2);
    if (one_in(2))
        kmem_trim();
    victim = victim ? victim + (in_header ? -1 - (long)below(8) : (long)below(16)) : nullptr;
    if (victim && is_mapped(victim, true) &&
        ((!pages_go_back() && sim.supply != BY_TABLES) || size < PAGE / 4)) {
        user_touches(victim, 1, true);
        *victim ^= 0x41;
    }
    task->whole_heap_calls++; /* as is working out a report */
    kmem_check();
    empty(size, 1);
    fill(size);
    empty(size, 1);
    kmem_trim();
    kmem_check();
}

void misuse_the_heap(void)
{
    size_t size = spread(16, one_in(4) ? sim.ram / BLOCKS / 2 : 500);

    reports_expected++;
    reports_seen = 0;
    task->whole_heap_calls++;
    if (one_in(2))
        free_twice(spread(1, sim.ram / 4));
    else if (one_in(2))
        write_after_free(size);
}
