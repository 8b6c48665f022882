/* What the command line can ask for. Each returns whether it succeeded. */
#ifndef KERNEL_PROGRAMS_H
#define KERNEL_PROGRAMS_H

#include <stdint.h>

/* Clock ticks from the kernel's entry to its first kmalloc. */
extern uint32_t boot_duration;

bool monitor_run(void);

/* These three are in tests/. */
bool selftest_run(const char *filter, uint64_t seed);
bool bench_run(const char *name);
bool crash_run(const char *kind);

#endif
