/*
 * All that kmem asks of the kernel around it. Each item has a default that is right in ring 0 on
 * any number of CPUs. To replace one, define its macro in a header of your own, and compile kmem.c
 * with -DKMEM_PORT='"that_header.h"'.
 */
#ifndef KMEM_PORT_H
#define KMEM_PORT_H

#include "kmem.h"

#ifdef KMEM_PORT
#include KMEM_PORT
#endif

/* 1 adds red zones, poison, a quarantine, backtraces, guard pages and the leak scan. */
#ifndef KMEM_DEBUG
#define KMEM_DEBUG 0
#endif

/* 1 defines the calls that -fsanitize=kernel-address emits. It needs KMEM_DEBUG. */
#ifndef KMEM_SANITIZER
#define KMEM_SANITIZER KMEM_DEBUG
#endif

#define KMEM_RFLAGS_IF 0x200

static inline __attribute__((always_inline)) uintptr_t kmem_read_flags(void)
{
    uintptr_t flags;

    __asm__ volatile("pushfq; popq %0" : "=r"(flags));
    return flags;
}

/* ---- This CPU: between enter and leave, nothing else runs on it. The two nest. ---- */

#ifndef KMEM_CPU_ENTER
static inline __attribute__((always_inline)) uintptr_t kmem_interrupts_off(void)
{
    uintptr_t flags = kmem_read_flags();

    __asm__ volatile("cli" ::: "memory");
    return flags;
}

/* A branch and sti cost a few cycles; popf costs about twenty. */
static inline __attribute__((always_inline)) void kmem_interrupts_restore(uintptr_t flags)
{
    __asm__ volatile("testl %1, %k0; jz 1f; sti; 1:"
                     :
                     : "r"(flags), "i"(KMEM_RFLAGS_IF)
                     : "memory", "cc");
}

#define KMEM_CPU_ENTER()      kmem_interrupts_off()
#define KMEM_CPU_LEAVE(token) kmem_interrupts_restore(token)
#endif

/*
 * KMEM_THIS_CPU() gives this CPU's attached struct kmem_cpu, or NULL while it has none. Without it
 * all CPUs share one set of quick lists, under the lock.
 */
#ifdef KMEM_THIS_CPU
#define KMEM_PER_CPU 1
#else
#define KMEM_PER_CPU    0
#define KMEM_THIS_CPU() ((struct kmem_cpu *)0)
#endif

/* ---- The one lock. KMEM_LOCK() returns a uintptr_t for KMEM_UNLOCK. It may sleep. ---- */

#ifndef KMEM_LOCK
static struct {
    uint32_t held;
} __attribute__((aligned(64))) kmem_spinlock;

static inline __attribute__((always_inline)) uintptr_t kmem_spin_lock(void)
{
    uintptr_t token = KMEM_CPU_ENTER();

    /* The wait is out of line, and opens no stack frame in the caller. */
    __asm__ volatile("1: lock btsl $0, %0\n"
                     "   jc 2f\n"
                     "   .subsection 1\n"
                     "2: pause\n"
                     "   testl $1, %0\n"
                     "   jnz 2b\n"
                     "   jmp 1b\n"
                     "   .previous"
                     : "+m"(kmem_spinlock.held)
                     :
                     : "memory", "cc");
    return token;
}

static inline __attribute__((always_inline)) void kmem_spin_unlock(uintptr_t token)
{
    __atomic_store_n(&kmem_spinlock.held, 0, __ATOMIC_RELEASE);
    KMEM_CPU_LEAVE(token);
}

#define KMEM_LOCK()        kmem_spin_lock()
#define KMEM_UNLOCK(token) kmem_spin_unlock(token)
#endif

/*
 * ---- The TLB. A port that defines neither of these two never unmaps. ----
 *
 * KMEM_SINGLE_CPU 1        only one CPU ever runs.
 * KMEM_FLUSH(start, len)   returns once no CPU, this one included, can translate the range. It is
 *                          called only where KMEM_MAY_WAIT() holds, and never under the lock.
 */
#ifndef KMEM_SINGLE_CPU
#define KMEM_SINGLE_CPU 0
#endif

#ifndef KMEM_MAY_WAIT
#define KMEM_MAY_WAIT() (KMEM_SINGLE_CPU || (kmem_read_flags() & KMEM_RFLAGS_IF))
#endif

static inline uint64_t kmem_read_cr3(void)
{
    uint64_t cr3;

    __asm__ volatile("movq %%cr3, %0" : "=r"(cr3));
    return cr3;
}

/* kmem makes no global entries, so reloading CR3 drops all of its own. */
static inline void kmem_flush_this_cpu(uintptr_t start, size_t len)
{
    if (len > 32 * KMEM_PAGE) {
        __asm__ volatile("movq %0, %%cr3" : : "r"(kmem_read_cr3()) : "memory");
        return;
    }
    for (size_t done = 0; done < len; done += KMEM_PAGE)
        __asm__ volatile("invlpg (%0)" : : "r"(start + done) : "memory");
}

#ifdef KMEM_FLUSH
#define KMEM_CAN_FLUSH 1
#else
#define KMEM_CAN_FLUSH         KMEM_SINGLE_CPU
#define KMEM_FLUSH(start, len) kmem_flush_this_cpu(start, len)
#endif

/* ---- The MMU, for kmem's own page tables ---- */

#ifndef KMEM_PAGE_ROOT
/* KMEM_NO_FRAME under five-level paging (CR4.LA57). */
static inline uint64_t kmem_page_root(void)
{
    uint64_t cr4;

    __asm__ volatile("movq %%cr4, %0" : "=r"(cr4));
    return cr4 & (1 << 12) ? KMEM_NO_FRAME : kmem_read_cr3() & 0x000ffffffffff000;
}
#define KMEM_PAGE_ROOT() kmem_page_root()
#endif

#ifndef KMEM_HAS_NX
/* Unless EFER.NXE is set, the no-execute bit is reserved, and faults. */
static inline bool kmem_has_nx(void)
{
    uint32_t low, high;

    __asm__ volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(0xc0000080));
    return low & (1 << 11);
}
#define KMEM_HAS_NX() kmem_has_nx()
#endif

/* ---- Reports ---- */

#ifndef KMEM_LOG
/* Writes to COM1 as the firmware left it. With no UART there, the status reads as all ones. */
static inline void kmem_log_to_com1(const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++) {
        uint8_t status = 0;

        for (unsigned tries = 0; tries < 100000 && !(status & 0x20); tries++)
            __asm__ volatile("inb %w1, %0" : "=a"(status) : "d"(0x3fd));
        __asm__ volatile("outb %0, %w1" : : "a"(text[i]), "d"(0x3f8));
    }
}
#define KMEM_LOG(text, len) kmem_log_to_com1(text, len)
#endif

/* Follows a logged report. The default raises #UD, for the kernel's own trap handler. */
#ifndef KMEM_PANIC
#define KMEM_PANIC() __builtin_trap()
#endif

/*
 * Fills pc[0 .. max) with `site`, which is the return address into kmem's caller, and then that
 * caller's callers. Returns the count. The default needs no frame pointers.
 */
#ifndef KMEM_BACKTRACE
#define KMEM_BACKTRACE(site, pc, max) ((pc)[0] = (site), (size_t)1)
#endif

/* The name of the function that holds `pc`, or NULL. Sets *offset, a size_t. */
#ifndef KMEM_SYMBOL
#define KMEM_SYMBOL(pc, offset) ((void)(offset), (const char *)0)
#endif

/* ---- Bulk memory. KMEM_COPY and KMEM_FILL, if defined, stand for memcpy and memset. ---- */

#endif
