/*
 * The address space:
 *
 *   0xffff800000000000   all RAM, and what memory_reach adds
 *   0xffffc00000000000   kmem's window
 *   0xffffffff80100000   the kernel
 */
#ifndef KERNEL_MEMORY_H
#define KERNEL_MEMORY_H

#include <kmem.h>

#define DIRECT_MAP  ((uintptr_t)0xffff800000000000)
#define HEAP_WINDOW ((uintptr_t)0xffffc00000000000)
#define KERNEL_BASE ((uintptr_t)0xffffffff80000000)

extern char image_start[], text_end[], rodata_end[], image_end[];
extern char boot_stack_guard[], boot_stack_top[];

extern struct kmem_boot_info boot_info;
extern struct kmem_tables kernel_tables;

/* From the loader's two registers to a working heap. */
void memory_init(uint32_t magic, uint64_t info);
/* Puts firmware tables or a device in the direct map. `flags` are kmem_page_map's. */
void *memory_reach(uint64_t phys, size_t len, unsigned flags);
/* Whether data, bss and the boot stack are roots for a leak scan. */
void memory_set_roots(bool wanted);
/* Takes no lock, so it serves a crash inside kmem too. */
bool memory_is_mapped(const void *address);

#endif
