/* The C library's malloc family, for LD_PRELOAD. */
#include "hosted.c"
#include <malloc.h>

#include "zeroing.c"

/* kmem's call is inlined: there is no second call to pay for, and reports name the real caller. */
#define EXPORTED __attribute__((visibility("default"), flatten))

/* A bad KMEM_LIMIT shows at once. */
__attribute__((constructor)) static void start_at_load(void)
{
    hosted_lock();
    hosted_unlock();
}

__attribute__((cold, noinline)) static void *no_memory(void)
{
    errno = ENOMEM;
    return nullptr;
}

static void *or_no_memory(void *p)
{
    return USUALLY(p) ? p : no_memory();
}

EXPORTED void *malloc(size_t size)
{
    return or_no_memory(kmalloc(size));
}

EXPORTED void free(void *p)
{
    kfree(p);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    size_t total = array_size(count, size);

    if (KMEM_DEBUG || passes_gate(total) || total < LEAST_SPARED)
        return or_no_memory(kzalloc(total));
    return or_no_memory(zero_sparingly(kmalloc(total), total));
}

EXPORTED void *realloc(void *p, size_t size)
{
    void *moved = krealloc(p, size);

    return size ? or_no_memory(moved) : moved;
}

EXPORTED void *reallocarray(void *p, size_t count, size_t size)
{
    void *moved = kmem_realloc_array(p, count, size);

    return count && size ? or_no_memory(moved) : moved;
}

EXPORTED int posix_memalign(void **out, size_t align, size_t size)
{
    int saved_errno = errno;
    void *p;

    if (!one_bit_set(align) || align < sizeof(void *))
        return EINVAL;
    p = kmalloc_aligned(size, align);
    if (!p) {
        errno = saved_errno;
        return ENOMEM;
    }
    *out = p;
    return 0;
}

EXPORTED void *aligned_alloc(size_t align, size_t size)
{
    if (one_bit_set(align))
        return or_no_memory(kmalloc_aligned(size, align));
    errno = EINVAL;
    return nullptr;
}

/* As in glibc, the alignment is rounded up to a power of two. */
EXPORTED void *memalign(size_t align, size_t size)
{
    return or_no_memory(kmalloc_aligned(size, align > 1 ? (size_t)2 << highest_bit(align - 1) : 1));
}

EXPORTED void *valloc(size_t size)
{
    return or_no_memory(kmalloc_aligned(size, KMEM_PAGE));
}

EXPORTED void *pvalloc(size_t size)
{
    return or_no_memory(kmalloc_aligned(greater(size, ceil_to(size, KMEM_PAGE)), KMEM_PAGE));
}

void free_sized(void *p, size_t size);
void free_aligned_sized(void *p, size_t align, size_t size);

EXPORTED void free_sized(void *p, size_t size)
{
    kmem_free_sized(p, size);
}

EXPORTED void free_aligned_sized(void *p, size_t, size_t size)
{
    kmem_free_sized(p, size);
}

EXPORTED size_t malloc_usable_size(void *p)
{
    return ksize(p);
}

/* glibc's other names for them. A program that wraps malloc calls these. */
#define ALSO_NAMED(function, name) __asm__(".globl " #name "\n.set " #name ", " #function)

ALSO_NAMED(malloc, __libc_malloc);
ALSO_NAMED(free, __libc_free);
ALSO_NAMED(free, cfree);
ALSO_NAMED(calloc, __libc_calloc);
ALSO_NAMED(realloc, __libc_realloc);
ALSO_NAMED(reallocarray, __libc_reallocarray);
ALSO_NAMED(memalign, __libc_memalign);
ALSO_NAMED(valloc, __libc_valloc);
ALSO_NAMED(pvalloc, __libc_pvalloc);

#include "extensions.c"
