/* Height 2: a kernel with its own frame allocator, page tables and lock. */
#include "common/example.h"
#include "hooks_port.h"
#include <kmem.h>

#define WINDOW      ((void *)0xffff800000000000)
#define FIRST_FRAME ((uint64_t)16 << 20)
#define FRAME_COUNT 4096

uintptr_t heap_lock(void)
{
    uintptr_t flags;

    __asm__ volatile("pushfq; popq %0; cli" : "=r"(flags) : : "memory");
    return flags;
}

void heap_unlock(uintptr_t flags)
{
    __asm__ volatile("pushq %0; popfq" : : "r"(flags) : "memory", "cc");
}

static uint64_t free_frames[FRAME_COUNT];
static size_t free_count;

/* The kernel keeps a note of each page table, on the heap. So its map hook allocates. */
static struct table_note {
    struct table_note *next;
    uint64_t frame;
} * notes;

static uint64_t new_table(void)
{
    struct table_note *note = kmalloc(sizeof *note);

    if (!note || !free_count) {
        kfree(note);
        return 0;
    }
    *note = (struct table_note){notes, free_frames[--free_count]};
    notes = note;
    for (size_t i = 0; i < 512; i++)
        ((volatile uint64_t *)note->frame)[i] = 0;
    return note->frame | 3;
}

static uint64_t *entry_for(const char *page)
{
    uint64_t *table;

    __asm__ volatile("movq %%cr3, %0" : "=r"(table));
    for (int shift = 39; shift > 12; shift -= 9) {
        uint64_t *entry = &table[(uintptr_t)page >> shift & 511];

        if (!*entry && !(*entry = new_table()))
            return NULL;
        table = (uint64_t *)(*entry & ~(uint64_t)0xfff);
    }
    return &table[(uintptr_t)page >> 12 & 511];
}

static bool unmap_pages(void *addr, size_t len)
{
    for (char *page = addr; page < (char *)addr + len; page += KMEM_PAGE) {
        uint64_t *entry = entry_for(page), frame = *entry & 0x000ffffffffff000;

        *entry = 0;
        __asm__ volatile("invlpg (%0)" : : "r"(page) : "memory");
        free_frames[free_count++] = frame;
    }
    return true;
}

static bool map_pages(void *addr, size_t len, unsigned flags)
{
    for (size_t done = 0; done < len; done += KMEM_PAGE) {
        uint64_t *entry = entry_for((char *)addr + done);

        if (!entry || !free_count) {
            unmap_pages(addr, done); /* all or nothing */
            return false;
        }
        *entry = free_frames[--free_count] | (flags & KMEM_WRITE ? 3 : 1);
    }
    return true;
}

static int start_heap(void)
{
    static char seed[8192]; /* for what is allocated before, and during, the first mapping */
    static const struct kmem_hooks hooks = {
        .map = map_pages, .unmap = unmap_pages, .memory = FRAME_COUNT * KMEM_PAGE};
    int error = kmem_add_region(seed, sizeof seed);

    return error ? error : kmem_init_hooks(WINDOW, (size_t)1 << 30, &hooks);
}

void example_main(uint32_t magic, uint32_t info)
{
    void **chain = NULL, **link;
    size_t count = 0;

    (void)magic, (void)info;
    for (; free_count < FRAME_COUNT; free_count++)
        free_frames[free_count] = FIRST_FRAME + free_count * KMEM_PAGE;
    expect(start_heap() == KMEM_OK, "kmem takes the hooks");

    for (; (link = kmalloc(1000)); chain = link, count++)
        *link = chain;
    expect(count > (size_t)FRAME_COUNT * 3 && notes, "the heap grows until the frames run out");
    for (; (link = chain); kfree(link))
        chain = *link;
    kmem_trim();
    expect(free_count > FRAME_COUNT - 32, "a trim gives them back");
    expect(kmem_check() == KMEM_OK, "the heap is whole");
}
