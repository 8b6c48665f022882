#include "retry.h"

#if !KMEM_DEBUG || !defined(KMEM_ONE_UNIT) /* else debug/usage.c has it, partly filled in */
INTERNAL_DATA struct upcalls upcalls;
#endif
INTERNAL_DATA struct failure last_failure;
