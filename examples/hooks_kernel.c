/* The frame allocator, page tables and lock that hooks.c hands to kmem. */
#include "hooks_kernel.h"
#include "hooks_port.h"
#include <kmem.h>

#define FIRST_FRAME ((uint64_t)16 << 20)
#define PRESENT     ((uint64_t)1 << 0)
#define WRITABLE    ((uint64_t)1 << 1)
#define NO_EXECUTE  ((uint64_t)1 << 63)
#define FRAME_BITS  ((uint64_t)0x000ffffffffff000)

size_t frames_left, locks_taken;

static uint64_t free_frames[FRAME_COUNT];

/* The kernel keeps a note of each page table, on the heap. So its map hook allocates. */
static struct table_note {
    struct table_note *next;
    uint64_t frame;
} *notes;

uintptr_t heap_lock(void)
{
    uintptr_t flags;

    __asm__ volatile("pushfq; popq %0; cli" : "=r"(flags) : : "memory");
    locks_taken++;
    return flags;
}

void heap_unlock(uintptr_t flags)
{
    __asm__ volatile("pushq %0; popfq" : : "r"(flags) : "memory", "cc");
}

void frames_init(void)
{
    for (size_t i = 0; i < FRAME_COUNT; i++)
        frame_free(FIRST_FRAME + i * KMEM_PAGE);
}

uint64_t frame_alloc(void)
{
    return frames_left ? free_frames[--frames_left] : 0;
}

void frame_free(uint64_t frame)
{
    free_frames[frames_left++] = frame;
}

/* Returns an entry that leads to the table, or 0. */
static uint64_t new_table(void)
{
    struct table_note *note = kmalloc(sizeof *note);
    uint64_t frame = note ? frame_alloc() : 0;

    if (!frame) {
        kfree(note);
        return 0;
    }
    *note = (struct table_note){notes, frame};
    notes = note;
    for (size_t i = 0; i < 512; i++)
        ((volatile uint64_t *)frame)[i] = 0;
    return frame | WRITABLE | PRESENT;
}

static uint64_t *entry_for(const void *page)
{
    uint64_t *table;

    __asm__ volatile("movq %%cr3, %0" : "=r"(table));
    for (int shift = 39; shift > 12; shift -= 9) {
        uint64_t *entry = &table[(uintptr_t)page >> shift & 511];

        if (!*entry && !(*entry = new_table()))
            return nullptr;
        table = (uint64_t *)(*entry & FRAME_BITS);
    }
    return &table[(uintptr_t)page >> 12 & 511];
}

static bool set_entry(const void *page, uint64_t value)
{
    uint64_t *entry = entry_for(page);

    if (!entry)
        return false;
    *entry = value;
    __asm__ volatile("invlpg (%0)" : : "r"(page) : "memory");
    return true;
}

bool page_map(void *page, uint64_t frame, bool writable, bool executable)
{
    uint64_t access = (writable ? WRITABLE : 0) | (executable ? 0 : NO_EXECUTE);

    return set_entry(page, frame | access | PRESENT);
}

void page_unmap(void *page)
{
    set_entry(page, 0);
}

uint64_t page_frame(void *page)
{
    const uint64_t *entry = entry_for(page);

    return entry ? *entry & FRAME_BITS : 0;
}
