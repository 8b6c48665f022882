/* What the two host platforms share: a process for each test, and catching faults. */
#ifndef TESTS_PROCESS_H
#define TESTS_PROCESS_H

#include "../suite/test.h"

/* Sets kmem up, in the test's own process. */
void platform_start(void);
/* Whether the access may be tried again. */
bool platform_handle_fault(uintptr_t address, uint64_t error_code);

#endif
