/* kmem for a Linux process, as one unit. Compile it with -D_GNU_SOURCE. */
#define KMEM_PORT "hosted/port.h"

#include "../kmem.c"

#include "backtrace.c"
#include "memory.c"
#include "threads.c"
