/* Height 2: a kernel with its own frame allocator, page tables and lock. */
#include "common/example.h"
#include "hooks_kernel.h"
#include <kmem.h>

#define WINDOW ((void *)0xffff800000000000)

static bool unmap_pages(void *addr, size_t len)
{
    for (char *page = addr; page < (char *)addr + len; page += KMEM_PAGE) {
        uint64_t frame = page_frame(page);

        page_unmap(page);
        frame_free(frame); /* only now that no CPU can reach it */
    }
    return true;
}

static bool map_pages(void *addr, size_t len, unsigned flags)
{
    for (size_t done = 0; done < len; done += KMEM_PAGE) {
        uint64_t frame = frame_alloc();

        if (frame && page_map((char *)addr + done, frame, flags & KMEM_WRITE, flags & KMEM_EXEC))
            continue;
        if (frame)
            frame_free(frame);
        unmap_pages(addr, done); /* all or nothing */
        return false;
    }
    return true;
}

static bool protect_pages(void *addr, size_t len, unsigned flags)
{
    /* The tables are there already, so this cannot fail. */
    for (char *page = addr; page < (char *)addr + len; page += KMEM_PAGE)
        page_map(page, page_frame(page), flags & KMEM_WRITE, flags & KMEM_EXEC);
    return true;
}

static bool move_pages(void *from, void *to, size_t len)
{
    size_t done = 0;

    while (done < len && page_map((char *)to + done, page_frame((char *)from + done), true, false))
        done += KMEM_PAGE;
    /* Each frame so far is mapped twice. Drop the old addresses, or on failure the new ones. */
    for (size_t at = 0; at < done; at += KMEM_PAGE)
        page_unmap((char *)(done == len ? from : to) + at);
    return done == len;
}

static int start_heap(void)
{
    static char seed[8192]; /* for what is allocated before, and during, the first mapping */
    static const struct kmem_hooks hooks = {
        .map = map_pages,
        .unmap = unmap_pages,
        .protect = protect_pages,
        .move = move_pages,
        .memory = FRAME_COUNT * KMEM_PAGE,
    };
    int error = kmem_add_region(seed, sizeof seed);

    return error ? error : kmem_init_hooks(WINDOW, (size_t)1 << 30, &hooks);
}

static void run_generated_code(void)
{
    uint8_t *code = kmem_map(KMEM_PAGE, KMEM_WRITE);

    expect(code, "kmem_map gives a page");
    *code = 0xc3; /* ret */
    expect(kmem_protect(code, KMEM_EXEC) == KMEM_OK, "the page becomes executable");
    ((void (*)(void))(uintptr_t)code)();
    kmem_unmap(code);
}

static void grow_past_a_neighbour(void)
{
    size_t size = (size_t)2 << 20;
    char *block = kmalloc(size), *neighbour = kmalloc(size);

    expect(block && neighbour, "two large blocks");
    block[size / 2] = 'k';
    block = krealloc(block, 2 * size);
    expect(block && block[size / 2] == 'k', "a block keeps its contents as it moves");
    kfree(block);
    kfree(neighbour);
}

static void fill_and_empty(void)
{
    void **chain = nullptr, **link;
    size_t count = 0;

    for (; (link = kmalloc(1000)); chain = link, count++)
        *link = chain;
    expect(count > FRAME_COUNT * 3, "the heap grows until the frames run out");
    for (; (link = chain); kfree(link))
        chain = *link;
    kmem_trim();
    expect(frames_left > FRAME_COUNT - 32, "a trim gives them back");
}

void example_main(uint32_t, uint32_t)
{
    frames_init();
    expect(start_heap() == KMEM_OK, "kmem takes the hooks");
    expect(locks_taken > 0, "kmem uses the port's lock");
    run_generated_code();
    grow_past_a_neighbour();
    fill_and_empty();
    expect(kmem_check() == KMEM_OK, "the heap is whole");
}
