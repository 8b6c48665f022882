/*
 * Distributions ship `core` only as built for Linux, where it uses SSE and the C library's memory
 * functions. A kernel that is built for x86_64-unknown-none needs none of this file.
 */
#include "../common/example.h"
#include <stddef.h>

#define CR4_SSE 0x600 /* OSFXSR and OSXMMEXCPT */

void rust_main(void);

void example_main(uint32_t, uint32_t)
{
    uint64_t cr4;

    __asm__ volatile("movq %%cr4, %0" : "=r"(cr4));
    __asm__ volatile("movq %0, %%cr4" : : "r"(cr4 | CR4_SSE));
    rust_main();
}

void *memmove(void *to, const void *from, size_t len)
{
    bool backwards = (uintptr_t)to > (uintptr_t)from;

    for (size_t i = 0; i < len; i++) {
        size_t at = backwards ? len - 1 - i : i;

        ((volatile char *)to)[at] = ((const char *)from)[at];
    }
    return to;
}

void *memcpy(void *to, const void *from, size_t len)
{
    return memmove(to, from, len);
}

void *memset(void *to, int byte, size_t len)
{
    for (size_t i = 0; i < len; i++)
        ((volatile char *)to)[i] = (char)byte;
    return to;
}

int memcmp(const void *left, const void *right, size_t len)
{
    const uint8_t *a = left, *b = right;

    for (size_t i = 0; i < len; i++)
        if (a[i] != b[i])
            return a[i] - b[i];
    return 0;
}

int bcmp(const void *left, const void *right, size_t len)
{
    return memcmp(left, right, len);
}

/* `alloc` has landing pads that name this. With panic=abort, nothing reaches them. */
void _Unwind_Resume(void)
{
    __builtin_trap();
}
