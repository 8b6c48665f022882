/* Height 1, growing: a kernel that has liballoc's two page hooks, and the default port. */
#include "common/example.h"
#include <kmem.h>

/* ---- What the kernel has already: runs of mapped pages, first fit ---- */

#define PAGE_COUNT 2048

static char memory[PAGE_COUNT][KMEM_PAGE] __attribute__((aligned(KMEM_PAGE)));
static bool is_taken[PAGE_COUNT];
static size_t pages_taken;

static void mark(size_t first, size_t count, bool taken)
{
    for (size_t page = first; page < first + count; page++)
        is_taken[page] = taken;
    pages_taken = taken ? pages_taken + count : pages_taken - count;
}

static void *liballoc_alloc(size_t count)
{
    for (size_t page = 0, run = 0; page < PAGE_COUNT; page++) {
        run = is_taken[page] ? 0 : run + 1;
        if (run == count) {
            mark(page + 1 - count, count, true);
            return memory[page + 1 - count];
        }
    }
    return nullptr;
}

static int liballoc_free(void *first, size_t count)
{
    mark((size_t)((char *)first - memory[0]) / KMEM_PAGE, count, false);
    return 0;
}

/* ---- The move ---- */

static void *take_pages(size_t len)
{
    return liballoc_alloc(len / KMEM_PAGE);
}

static void give_pages(void *addr, size_t len)
{
    liballoc_free(addr, len / KMEM_PAGE);
}

static const struct kmem_source pages = {.take = take_pages, .give = give_pages};

void example_main(uint32_t, uint32_t)
{
    char *name, *buffer;

    expect(kmem_init_source(&pages) == KMEM_OK, "kmem takes the kernel's pages");

    name = kstrdup("a small block");
    buffer = kzalloc((size_t)3 << 20);
    expect(name && buffer && pages_taken > 768, "the heap grows");
    expect(!kmalloc((size_t)6 << 20), "what the kernel lacks gives NULL");

    kfree(name);
    kfree(buffer);
    kmem_trim();
    expect(pages_taken == 0, "every page comes back");
}
