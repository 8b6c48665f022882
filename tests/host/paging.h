/* What the tests of page tables on the simulated machine share. */
#ifndef TESTS_PAGING_H
#define TESTS_PAGING_H

#include "machine.h"
#include "process.h"

#define OWN        ((uintptr_t)0x300000000000)
#define FAR_KERNEL ((uintptr_t)0xffff900000000000)
#define DATA       (KMEM_USER | KMEM_WRITE)

/* Of the four frames below the root on the way to `virt`: three tables and the page. */
static inline size_t frames_unlinked(uintptr_t virt)
{
    uint64_t entry = machine.tables.root;
    size_t unlinked = 4;

    for (unsigned shift = 39; shift >= 12; shift -= 9, unlinked--) {
        entry = ((uint64_t *)platform_physical(entry & 0x000ffffffffff000))[virt >> shift & 511];
        if (!(entry & 1))
            break;
    }
    return unlinked;
}

static inline void make_space(struct kmem_tables *tables)
{
    CHECK_EQ(kmem_space_create(tables, OWN, KMEM_SPACE_UNIT), KMEM_OK);
}

static inline uint64_t frame_in_space(const struct kmem_tables *space, uintptr_t virt)
{
    uint64_t frame;

    return kmem_page_translate(space, virt, &frame, nullptr) ? KMEM_NO_FRAME : frame;
}

/* Has a second CPU, whose CR3 is `from`, load `to`. */
static inline void switch_other_cpu(const struct kmem_tables *from, const struct kmem_tables *to)
{
    uint64_t own = machine.cr3;

    machine.cr3 = from->root;
    kmem_space_switch(to);
    machine.cr3 = own;
}

static inline bool has_kernel_entry(const struct kmem_tables *tables, uintptr_t virt)
{
    const uint64_t *own = platform_physical(tables->root),
                   *kernel = platform_physical(machine.tables.root);

    return (own[virt >> 39 & 511] & 1) && own[virt >> 39 & 511] == kernel[virt >> 39 & 511];
}

#endif
