#include "memory.h"
#include "console.h"
#include "x86.h"

#define BOOT_MAPPED  ((uint64_t)4 << 30) /* by boot/entry.asm */
#define LEAST_FREE   ((size_t)4 << 20)
#define LEAST_WINDOW ((size_t)512 << 30)

struct kmem_boot_info boot_info;
struct kmem_tables kernel_tables;

static void require(int error, const char *step)
{
    if (error == KMEM_ERR_NO_MEMORY || error == KMEM_ERR_TOO_SMALL)
        fail("too little RAM: give the machine 8 MiB or more");
    if (error)
        fail("cannot %s: %s", step, kmem_error_message(error));
}

static uint64_t page_floor(uint64_t address)
{
    return address & ~(uint64_t)(KMEM_PAGE - 1);
}

static uint64_t physical(const char *in_image)
{
    return (uintptr_t)in_image - KERNEL_BASE;
}

static void map_at(uintptr_t base, uint64_t from, uint64_t to, unsigned flags)
{
    if (from < to)
        require(kmem_page_map(&kernel_tables, base + from, from, to - from, flags), "map memory");
}

static void map_image(void)
{
    uint64_t guard = physical(boot_stack_guard);

    map_at(KERNEL_BASE, physical(image_start), physical(text_end), KMEM_EXEC);
    map_at(KERNEL_BASE, physical(text_end), physical(rodata_end), KMEM_READ);
    map_at(DIRECT_MAP, physical(image_start), physical(rodata_end), KMEM_READ);
    map_at(KERNEL_BASE, physical(rodata_end), guard, KMEM_WRITE);
    map_at(KERNEL_BASE, guard + KMEM_PAGE, physical(image_end), KMEM_WRITE);
}

/* map_image has dealt with the code, which must have no writable alias. */
static void map_ram_range(uint64_t from, uint64_t to)
{
    uint64_t code = physical(image_start), code_end = physical(rodata_end);

    map_at(DIRECT_MAP, from, to < code ? to : code, KMEM_WRITE);
    map_at(DIRECT_MAP, from > code_end ? from : code_end, to, KMEM_WRITE | KMEM_LARGE);
}

/* The ranges come in any order, and may overlap. */
static void map_ram(void)
{
    for (uint64_t done = 0;;) {
        const struct kmem_range *lowest = nullptr;

        for (size_t i = 0; i < boot_info.range_count; i++) {
            const struct kmem_range *range = &boot_info.ranges[i];

            if (range->usable && range->base + range->length > done &&
                (!lowest || range->base < lowest->base))
                lowest = range;
        }
        if (!lowest)
            return;
        if (lowest->base > done)
            done = page_floor(lowest->base);
        uint64_t end = page_floor(lowest->base + lowest->length + KMEM_PAGE - 1);
        map_ram_range(done, end);
        done = end;
    }
}

void memory_init(uint32_t magic, uint64_t info)
{
    size_t window;

    require(kmem_parse_multiboot(&boot_info, magic, info, DIRECT_MAP, BOOT_MAPPED),
            "read the boot information");
    boot_info.ranges[boot_info.range_count++] =
        (struct kmem_range){physical(image_start), (uint64_t)(image_end - image_start), false};
    require(kmem_init_frames(boot_info.ranges, boot_info.range_count, DIRECT_MAP), "use the map");
    require(kmem_frame_stats().free * KMEM_PAGE < LEAST_FREE ? KMEM_ERR_TOO_SMALL : KMEM_OK, "");

    require(kmem_tables_create(&kernel_tables, BOOT_MAPPED), "make page tables");
    map_image();
    map_ram();
    load_page_root(kernel_tables.root);
    kernel_tables.limit = KMEM_NO_LIMIT;

    for (window = LEAST_WINDOW; window < 4 * kmem_frame_stats().end;)
        window *= 2;
    require(kmem_init_paging((void *)HEAP_WINDOW, window), "open the heap's window");
}

void *memory_reach(uint64_t phys, size_t len, unsigned flags)
{
    for (uint64_t page = page_floor(phys); page < phys + len; page += KMEM_PAGE)
        if (!memory_is_mapped((void *)(DIRECT_MAP + page)))
            map_at(DIRECT_MAP, page, page + KMEM_PAGE, flags);
    return (void *)(DIRECT_MAP + phys);
}

bool memory_is_mapped(const void *address)
{
    enum {
        PRESENT = 0x01,
        LARGE = 0x80
    };
    uint64_t entry;

    __asm__ volatile("movq %%cr3, %0" : "=r"(entry));
    if ((uintptr_t)address < DIRECT_MAP)
        return false;
    for (unsigned shift = 39; shift >= 12 && !(entry & LARGE); shift -= 9) {
        const uint64_t *table = (uint64_t *)(DIRECT_MAP + (entry & 0x000ffffffffff000));

        entry = table[(uintptr_t)address >> shift & 511];
        if (!(entry & PRESENT))
            return false;
    }
    return true;
}

static void set_root(bool wanted, int (*add)(const void *base, size_t len), const char *start,
                     const char *end)
{
    kmem_remove_root(start);
    if (wanted)
        add(start, (size_t)(end - start));
}

void memory_set_roots(bool wanted)
{
    set_root(wanted, kmem_add_root, rodata_end, boot_stack_guard);
    set_root(wanted, kmem_add_stack, boot_stack_guard + KMEM_PAGE, boot_stack_top);
    set_root(wanted, kmem_add_root, boot_stack_top, image_end);
}
