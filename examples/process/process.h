/* A process, and what memory.c does for it. */
#ifndef PROCESS_H
#define PROCESS_H

#include <kmem.h>

/* The kernel lies in the first unit of addresses, so a process gets the second. */
#define USER_START KMEM_SPACE_UNIT
#define USER_SIZE  KMEM_SPACE_UNIT
#define USER_HEAP  (USER_START + ((size_t)1 << 30))
#define USER_END   (USER_START + USER_SIZE)
#define USER_STACK ((size_t)64 << 10)

/* As traps.asm pushes them. */
struct registers {
    uint64_t rax, rdi, others[13];
    uint64_t vector, error_code, rip, cs, rflags, rsp, ss;
};

struct process {
    struct kmem_tables space;
    uintptr_t brk;
    struct registers registers;
};

static inline uintptr_t page_ceiling(uintptr_t address)
{
    return (address + KMEM_PAGE - 1) & ~(KMEM_PAGE - 1);
}

void copy(void *to, const void *from, size_t len);

/* Makes a space with zeroed pages for an image and a stack. */
int memory_create(struct process *process, size_t image_size);
uintptr_t memory_brk(struct process *process, uintptr_t brk);
/* Gives the child each page of the running process, to be copied by whichever writes first. */
int memory_fork(struct kmem_tables *child);
/* Handles a write to a page that is present. False if the process had no right to make it. */
bool memory_write_fault(uintptr_t page);

#endif
