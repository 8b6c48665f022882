/* All the memory code of a process. nullptr names the tables of the one that is running. */
#include "process.h"

#define DATA          (KMEM_USER | KMEM_WRITE)
#define COPY_ON_WRITE KMEM_SPARE_0

int memory_create(struct process *process, size_t image_size)
{
    struct kmem_tables *space = &process->space;

    process->brk = USER_HEAP;
    return kmem_space_create(space, USER_START, USER_SIZE)
        ?: kmem_space_back(space, USER_START, page_ceiling(image_size), DATA | KMEM_EXEC)
        ?: kmem_space_back(space, USER_END - USER_STACK, USER_STACK, DATA);
}

uintptr_t memory_brk(struct process *process, uintptr_t brk)
{
    uintptr_t from = page_ceiling(process->brk), to = page_ceiling(brk);

    if (brk < USER_HEAP || brk > USER_END - USER_STACK ||
        (to > from && kmem_space_back(nullptr, from, to - from, DATA)) ||
        (to < from && kmem_space_release(nullptr, to, from - to)))
        return process->brk;
    return process->brk = brk;
}

static int share_page(const struct kmem_page *page, void *child)
{
    unsigned flags = page->flags ^ (page->flags & KMEM_WRITE ? KMEM_WRITE | COPY_ON_WRITE : 0U);
    int error = kmem_space_replace(nullptr, page->virt, page->phys, page->phys, flags)
                    ?: kmem_frame_share(page->phys);

    if (!error && (error = kmem_space_replace(child, page->virt, KMEM_NO_FRAME, page->phys, flags)))
        kmem_frame_free(page->phys);
    return error;
}

int memory_fork(struct kmem_tables *child)
{
    int error = kmem_space_create(child, USER_START, USER_SIZE);

    if (!error && (error = kmem_page_visit(nullptr, USER_START, USER_SIZE, share_page, child)))
        kmem_space_destroy(child);
    return error;
}

bool memory_write_fault(uintptr_t page)
{
    uint64_t old, frame;
    unsigned flags;

    if (kmem_page_translate(nullptr, page, &old, &flags) || !(flags & COPY_ON_WRITE))
        return false;
    frame = kmem_frame_holders(old) > 1 ? kmem_frame_alloc() : old;
    if (frame != old && frame != KMEM_NO_FRAME)
        copy(kmem_phys_to_virt(frame), kmem_phys_to_virt(old), KMEM_PAGE);
    return !kmem_space_replace(nullptr, page, old, frame, flags ^ (KMEM_WRITE | COPY_ON_WRITE));
}
