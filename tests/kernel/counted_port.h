/* For `make coverage`: the kernel's port, but kmem must find out for itself what can be read. */
#include "port.h"

#undef KMEM_CAN_READ
