/*
 * A simulated machine, and kmem's port to it. RAM is a file. An access to the window faults until
 * the page is found in kmem's page tables, and is then mapped until kmem flushes it: a TLB that
 * forgets nothing by itself.
 */
#ifndef TESTS_MACHINE_H
#define TESTS_MACHINE_H

#include <kmem.h>
#include <stdlib.h>

#define MACHINE_WINDOW        ((void *)0x200000000000)
#define MACHINE_WINDOW_SIZE   ((size_t)512 << 30)
#define MACHINE_PHYSICAL_BITS 44

struct machine {
    struct kmem_tables tables;
    struct kmem_cpu *cpu; /* the one that is running, in a test that has per-CPU lists */
    char *ram;
    uint64_t cr3, pat;
    bool locked, may_not_wait, global_pages;
    size_t shootdowns, locks, panics;
    kmem_write_fn *captured_log; /* while it is set, a panic is only counted */
    void (*on_flush)(void);
    void (*on_unlock)(void); /* stands for whatever may run between two steps */
};

extern struct machine machine;

/* Gives kmem its frames and makes empty page tables. */
void machine_power_on(void);
void machine_flush(uintptr_t start, size_t len);
void machine_flush_locally(uintptr_t start, size_t len);
void machine_load_root(uint64_t root);
void platform_write(const char *text, size_t len, void *unused);

/* With one CPU, taking the lock twice would hang. */
static inline uintptr_t machine_set_lock(bool locked)
{
    if (machine.locked == locked)
        abort();
    machine.locked = locked;
    machine.locks += locked;
    if (!locked && machine.on_unlock)
        machine.on_unlock();
    return 0;
}

static inline void machine_log(const char *text, size_t len)
{
    (machine.captured_log ? machine.captured_log : platform_write)(text, len, nullptr);
}

static inline void machine_panic(void)
{
    if (!machine.captured_log)
        abort();
    machine.panics++;
}

#define KMEM_CPU_ENTER()       ((uintptr_t)0)
#define KMEM_CPU_LEAVE(token)  ((void)(token))
#define KMEM_PER_CPU           (machine.cpu != nullptr)
#define KMEM_THIS_CPU()        machine.cpu
#define KMEM_LOCK()            machine_set_lock(true)
#define KMEM_UNLOCK(token)     ((void)(token), (void)machine_set_lock(false))
#define KMEM_FLUSH(start, len) machine_flush(start, len)
#define KMEM_MAY_WAIT()        (!machine.may_not_wait)
#define KMEM_PAGE_ROOT()       machine.cr3
#define KMEM_HAS_NX()          true
#define KMEM_LOG(text, len)    machine_log(text, len)
#define KMEM_PANIC()           machine_panic()
#define KMEM_SANITIZER         0

#define KMEM_PHYSICAL_BITS()            MACHINE_PHYSICAL_BITS
#define KMEM_HAS_GLOBAL_PAGES()         machine.global_pages
#define KMEM_READ_PAT()                 machine.pat
#define KMEM_WRITE_PAT(value)           (machine.pat = (value))
#define KMEM_LOAD_ROOT(root)            machine_load_root(root)
#define KMEM_FLUSH_THIS_CPU(start, len) machine_flush_locally(start, len)

#endif
