/* Random numbers, and patterns for blocks to hold. */
#include "test.h"

#define DENSE_ENDS 64 /* bytes of pattern at each end of a block */

typedef uint64_t __attribute__((may_alias, aligned(1))) loose_word;

uint64_t random_below(uint64_t *state, uint64_t bound)
{
    uint64_t mixed = *state += 0x9e3779b97f4a7c15;

    mixed = (mixed ^ mixed >> 31) * 0xd6e8feb86659fd93;
    return (uint64_t)((unsigned __int128)((mixed ^ mixed >> 32) * 0xd6e8feb86659fd93) * bound >>
                      64);
}

size_t random_size(uint64_t *state, size_t max)
{
    size_t bits = 64 - (size_t)__builtin_clzll(max);

    return random_below(state, (max >> random_below(state, bits - 2)) + 1);
}

static uint64_t pattern_word(size_t offset, uint64_t key)
{
    return (key + offset + 1) * 0x9e3779b97f4a7c15;
}

static size_t next_offset(size_t offset, size_t size)
{
    size_t tail = (size - DENSE_ENDS) / 8 * 8;

    if (offset < DENSE_ENDS || offset >= tail)
        return offset + 8;
    return offset + KMEM_PAGE < tail ? offset + KMEM_PAGE : tail;
}

void pattern_fill(void *p, size_t size, uint64_t key)
{
    size_t offset = 0;

    for (; offset + 8 <= size; offset = next_offset(offset, size))
        *(loose_word *)((char *)p + offset) = pattern_word(offset, key);
    for (; offset < size; offset++)
        ((uint8_t *)p)[offset] = (uint8_t)(key + offset);
}

bool pattern_survives(const void *p, size_t size, size_t kept, uint64_t key)
{
    size_t offset = 0;

    for (; offset + 8 <= size; offset = next_offset(offset, size))
        if (offset + 8 <= kept &&
            *(const loose_word *)((char *)p + offset) != pattern_word(offset, key))
            return false;
    for (; offset < size && offset < kept; offset++)
        if (((const uint8_t *)p)[offset] != (uint8_t)(key + offset))
            return false;
    return true;
}

bool pattern_holds(const void *p, size_t size, uint64_t key)
{
    return pattern_survives(p, size, size, key);
}

void set_bytes(void *p, size_t size, uint8_t byte)
{
    __builtin_memset(p, byte, size);
}

bool all_bytes_are(const void *p, size_t size, uint8_t byte)
{
    const uint8_t *bytes = p;

    for (; size >= 8; size -= 8, bytes += 8)
        if (*(const loose_word *)bytes != byte * (uint64_t)0x0101010101010101)
            return false;
    while (size--)
        if (*bytes++ != byte)
            return false;
    return true;
}
