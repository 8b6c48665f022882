/* Frames and a heap from the loader's memory map. memory_map.c goes through this step by step. */
#ifndef EXAMPLE_START_MEMORY_H
#define EXAMPLE_START_MEMORY_H

#include <kmem.h>

#define WINDOW ((void *)0xffff800000000000)
#define MAPPED ((uint64_t)4 << 30) /* boot.asm maps this much physical memory where it lies */

extern char image_start[], image_end[];

static inline void clip_to_mapped(struct kmem_range *range)
{
    uint64_t room = range->base < MAPPED ? MAPPED - range->base : 0;

    if (range->length > room)
        range->length = room;
}

static inline int start_memory(uint32_t magic, uint32_t info)
{
    static struct kmem_boot_info boot;
    int error = kmem_parse_multiboot(&boot, magic, info, 0, MAPPED);

    if (error)
        return error;
    boot.ranges[boot.range_count++] =
        (struct kmem_range){(uintptr_t)image_start, (uint64_t)(image_end - image_start), false};
    for (size_t i = 0; i < boot.range_count; i++)
        clip_to_mapped(&boot.ranges[i]);
    error = kmem_init_frames(boot.ranges, boot.range_count, 0);
    return error ? error : kmem_init_paging(WINDOW, (size_t)64 << 30);
}

#endif
