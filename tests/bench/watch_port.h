/* The kernel's port, with a clock on each stretch for which kmem turns interrupts off. */
#ifndef BENCH_WATCH_PORT_H
#define BENCH_WATCH_PORT_H

#include "port.h"

/* Both are 0 in a kernel that was built without this port. */
extern uint64_t interrupts_off_since, interrupts_off_longest;

static inline uintptr_t watch_enter(void)
{
    bool were_on = interrupts_set(false);

    if (were_on)
        interrupts_off_since = read_clock();
    return were_on;
}

static inline void watch_leave(uintptr_t were_on)
{
    if (!were_on)
        return;
    if (read_clock() - interrupts_off_since > interrupts_off_longest)
        interrupts_off_longest = read_clock() - interrupts_off_since;
    interrupts_set(true);
}

#define KMEM_CPU_ENTER()      watch_enter()
#define KMEM_CPU_LEAVE(token) watch_leave(token)

#endif
