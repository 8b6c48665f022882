#include "sites.h"

#define SITE __attribute__((aligned(SITE_SPAN)))
/* Stops tail calls, and keeps like functions from being folded into one. */
#define RETURN_HERE() __asm__ volatile("" : : "i"(__LINE__) : "memory")

SITE void *allocating_site(size_t size)
{
    void *p = kmalloc(size);

    RETURN_HERE();
    return p;
}

SITE void *other_allocating_site(size_t size)
{
    void *p = kmalloc(size);

    RETURN_HERE();
    return p;
}

SITE void freeing_site(void *p)
{
    kfree(p);
    RETURN_HERE();
}

SITE void faulty_site(void *p)
{
    kfree(p);
    RETURN_HERE();
}

SITE void *faulty_realloc_site(void *p, size_t size)
{
    void *moved = krealloc(p, size);

    RETURN_HERE();
    return moved;
}

SITE void faulty_sized_site(void *p, size_t size)
{
    kmem_free_sized(p, size);
    RETURN_HERE();
}
