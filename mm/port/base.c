/* The lock, errors, and bulk memory for a kernel that may have no memcpy. */
#include "base.h"

INTERNAL_DATA struct lock_state the_lock;

OUT_OF_LINE void take_lock(void)
{
    take_lock_inline();
}

OUT_OF_LINE void drop_lock(void)
{
    drop_lock_inline();
}

OUT_OF_LINE void let_others_in(void)
{
    drop_lock();
    take_lock();
}

OUT_OF_LINE bool caller_may_wait(void)
{
    bool may_wait;

    drop_lock();
    may_wait = KMEM_MAY_WAIT();
    take_lock();
    return may_wait;
}

/* In the order of enum kmem_error: each name, then its message. */
static const char error_texts[] =
    "KMEM_OK\0no error\0"
    "KMEM_ERR_NO_MEMORY\0out of memory\0"
    "KMEM_ERR_UNALIGNED\0the range is not whole pages\0"
    "KMEM_ERR_BAD_ADDRESS\0the address is null, not canonical or out of range\0"
    "KMEM_ERR_TOO_SMALL\0too little memory to be of use\0"
    "KMEM_ERR_TOO_LARGE\0past a limit in kmem.h\0"
    "KMEM_ERR_OVERLAP\0the range overlaps one that is in use\0"
    "KMEM_ERR_MISSING_HOOK\0a required hook is missing\0"
    "KMEM_ERR_ALREADY\0already set up\0"
    "KMEM_ERR_NOT_READY\0an earlier set-up call is missing\0"
    "KMEM_ERR_NOT_MAPPED\0nothing is mapped there\0"
    "KMEM_ERR_CANNOT_FLUSH\0the port allows no TLB flush here\0"
    "KMEM_ERR_BUSY\0still in use\0"
    "KMEM_ERR_BAD_BOOT_INFO\0wrong Multiboot magic or malformed boot information\0"
    "KMEM_ERR_DAMAGED\0the heap is damaged\0"
    "KMEM_ERR_UNSUPPORTED\0unsupported flag, policy or paging mode\0"
    "KMEM_ERR_NEEDS_DEBUG\0needs a build with KMEM_DEBUG (make DEBUG=1)\0"
    "unknown\0not a kmem error";

SELDOM static const char *error_text(int error, int column)
{
    const char *text = error_texts;
    int row = error > 0 || error < KMEM_ERR_NEEDS_DEBUG ? 1 - KMEM_ERR_NEEDS_DEBUG : -error;

    for (int skip = 2 * row + column; skip; text++)
        skip -= !*text;
    return text;
}

const char *kmem_error_name(int error)
{
    return error_text(error, 0);
}

const char *kmem_error_message(int error)
{
    return error_text(error, 1);
}

OUT_OF_LINE int check_page_range(uintptr_t start, size_t len)
{
    uintptr_t half = start >> 47, last = start + len - 1;

    if ((start | len) % KMEM_PAGE)
        return KMEM_ERR_UNALIGNED;
    if (!len)
        return KMEM_ERR_TOO_SMALL;
    if ((half != 0 && half != 0x1ffff) || last < start || last >> 47 != half)
        return KMEM_ERR_BAD_ADDRESS;
    return KMEM_OK;
}

#ifdef KMEM_COPY

void copy_bytes(void *to, const void *from, size_t len)
{
    KMEM_COPY(to, from, len);
}

void fill_bytes(void *to, uint8_t byte, size_t len)
{
    KMEM_FILL(to, byte, len);
}

#else

/* A string instruction takes some thirty cycles to start, so short runs go by a loop. */
#define SHORT_RUN 128

typedef uint64_t OVERLAY __attribute__((aligned(1))) loose_word;

HOT_INLINE volatile loose_word *word_at(const void *base, size_t offset)
{
    return (volatile loose_word *)((uintptr_t)base + offset);
}

/* A short run ends with a word that may overlap the one before. */
HOT_INLINE bool goes_by_loop(size_t len)
{
    return len >= 8 && len < SHORT_RUN;
}

/* The stores are volatile, or the compiler would turn these loops back into calls to memcpy. */
OUT_OF_LINE void copy_bytes(void *to, const void *from, size_t len)
{
    size_t words = len / 8, odd = len % 8;

    if (goes_by_loop(len)) {
        for (size_t at = 0; at < len - 8; at += 8)
            *word_at(to, at) = *word_at(from, at);
        *word_at(to, len - 8) = *word_at(from, len - 8);
        return;
    }
    __asm__ volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(words) : : "memory");
    if (odd)
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(odd) : : "memory");
}

OUT_OF_LINE void fill_bytes(void *to, uint8_t byte, size_t len)
{
    uint64_t word = byte * (uint64_t)0x0101010101010101;
    size_t words = len / 8, odd = len % 8;

#ifdef __clang_analyzer__
    __builtin_memset(to, byte, len); /* it cannot follow the code below */
    return;
#endif
    if (goes_by_loop(len)) {
        for (size_t at = 0; at < len - 8; at += 8)
            *word_at(to, at) = word;
        *word_at(to, len - 8) = word;
        return;
    }
    __asm__ volatile("rep stosq" : "+D"(to), "+c"(words) : "a"(word) : "memory");
    if (odd)
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(odd) : "a"(word) : "memory");
}

#endif

SELDOM void copy_downward(void *to, const void *from, size_t len)
{
    size_t distance = (uintptr_t)from - (uintptr_t)to;

    for (size_t step; len; len -= step, to = (char *)to + step) {
        step = lesser(distance, len);
        copy_bytes(to, (char *)to + distance, step);
    }
}
