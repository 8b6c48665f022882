/* What a kernel at height 2 has already. Yours will have other names for the same things. */
#ifndef HOOKS_KERNEL_H
#define HOOKS_KERNEL_H

#include <stddef.h>
#include <stdint.h>

#define FRAME_COUNT ((size_t)4096)

extern size_t frames_left, locks_taken;

void frames_init(void);

uint64_t frame_alloc(void); /* 0 if there is none */
void frame_free(uint64_t frame);
/* Sets or replaces the entry, and flushes it. False if there is no frame for a page table. */
bool page_map(void *page, uint64_t frame, bool writable, bool executable);
void page_unmap(void *page); /* clears the entry, and flushes it */
uint64_t page_frame(void *page);

#endif
