/* Ways to die, to show that the kernel reports each and that the test runner notices. */
#include "../suite/sites.h"
#include "console.h"
#include "programs.h"
#include "text.h"
#include "traps.h"
#include "x86.h"

__attribute__((noinline)) static size_t recurse_for_ever(size_t depth)
{
    return opaque_size(depth) == SIZE_MAX ? 0 : opaque_size(recurse_for_ever(depth + 1));
}

static void triple_fault(void)
{
    struct table_pointer no_table = {0, nullptr};

    __asm__ volatile("lidt %0; int3" : : "m"(no_table));
}

/* The object holds a mapping, for gdb to look at. */
static void free_a_pool_object_as_a_block(void)
{
    void **object = kmem_pool_alloc(kmem_pool_create("tasks", 40, 0, nullptr));

    *object = kmem_map(2 * KMEM_PAGE, KMEM_WRITE | KMEM_GUARD);
    faulty_site(object);
}

bool crash_run(const char *kind)
{
    void *p = allocating_site(64);

    freeing_site(p);
    if (same_word(kind, "divide"))
        print("%zu\n", opaque_size(1) / opaque_size(0));
    else if (same_word(kind, "opcode"))
        __builtin_trap();
    else if (same_word(kind, "null"))
        flip(nullptr);
    else if (same_word(kind, "window"))
        flip((char *)p + GIB);
    else if (same_word(kind, "protection"))
        flip((void *)((uintptr_t)1 << 60));
    else if (same_word(kind, "stack"))
        recurse_for_ever(0);
    else if (same_word(kind, "double-free"))
        faulty_site(p);
    else if (same_word(kind, "pool-object"))
        free_a_pool_object_as_a_block();
    else if (same_word(kind, "triple-fault"))
        triple_fault();
    else if (same_word(kind, "silence"))
        return true;
    while (same_word(kind, "hang"))
        wait_for_interrupt();
    fail("crash takes divide, opcode, null, window, protection, stack, double-free, pool-object, "
         "triple-fault, silence or hang");
}
