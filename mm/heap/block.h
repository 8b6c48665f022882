/*
 * Blocks and their boundary tags. Sizes are in units of 16 bytes, and include the header.
 *
 *            0        4      5       6       8
 *            +--------+------+-------+-------+-------------------------------------+
 *   in use   | units  | left | state | check | payload ...                         |
 *            +--------+------+-------+-------+------+-------+----------------------+
 *   cached   |            the same           | next | guard |                      |
 *            +-------------------------------+------+------++-------+-----+--------+
 *   free     |            the same           | next | prev | checks | ... | footer |
 *            +-------------------------------+------+------+--------+-----+--------+
 *
 * The owner flips `state` between used and cached without the lock, and the left neighbour writes
 * `left` under it. So each has a byte of its own, and `check` covers neither.
 */
#ifndef KMEM_BLOCK_H
#define KMEM_BLOCK_H

#include "../port/base.h"

#define UNIT      ((size_t)KMEM_ALIGN)
#define HEADER    sizeof(struct block)
#define MIN_UNITS ((size_t)2)
#define MIN_BLOCK (MIN_UNITS * UNIT)
#define MAX_UNITS ((size_t)0xffffffff)
#define MAX_ROW   (MAX_UNITS * UNIT) /* of adjacent blocks, so that any merge has a size */

/* No two differ by one bit, and none is text or a common fill. */
enum block_state {
    BLOCK_USED = 0x87,
    BLOCK_CACHED = 0x8b,
    BLOCK_FREE = 0x8d,
    BLOCK_OWN = 0x8e,    /* in use by kmem itself */
    BLOCK_FENCE = 0x93,  /* ends a row of blocks */
    BLOCK_MERGED = 0x95, /* no longer a block; tells a double free from a wild one */
    BLOCK_DAMAGED = 0x96 /* reported, and never touched again */
};

/* The two highest signed bytes, so that one comparison rules out all others. */
enum {
    LEFT_FREE = 0x7e,
    LEFT_TAKEN = 0x7f
};

/* Packed, because kfree may read one behind a misaligned pointer. */
struct OVERLAY __attribute__((packed)) block {
    uint32_t units;
    uint8_t left;
    uint8_t state;
    uint16_t check;
};

/* In the smallest block the link checks overlay `check`, which is then not used. */
struct OVERLAY footer {
    uint32_t check;
    uint32_t units;
};

/* Each heap has its own, so that no heap takes another's block for one of its own. */
typedef uint16_t tag_key;

/* `size` is at most KMEM_MAX_SIZE. The constant `bias` is added to the result, at no cost. */
HOT_INLINE size_t biased_units_for(size_t size, size_t bias)
{
    size_t units = (size + HEADER + UNIT - 1 + bias * UNIT) / UNIT;

    /* Rounds up to MIN_UNITS in half a compiler's instructions, and leaves RAX for the result. */
    __asm__("cmp {%1, %0|%0, %1}\n\tadc {$0, %0|%0, 0}"
            : "+c"(units)
            : "re"(MIN_UNITS + bias)
            : "cc");
    return units;
}

HOT_INLINE size_t units_for(size_t size)
{
    return biased_units_for(size, 0);
}

HOT_INLINE struct block *block_of(const void *payload)
{
    return (struct block *)payload - 1;
}

HOT_INLINE void *block_payload(struct block *block)
{
    return block + 1;
}

HOT_INLINE size_t block_bytes(const struct block *block)
{
    return block->units * UNIT;
}

HOT_INLINE size_t block_usable(const struct block *block)
{
    return block_bytes(block) - HEADER;
}

HOT_INLINE struct block *block_plus(const struct block *block, size_t units)
{
    return (struct block *)((uintptr_t)block + units * UNIT);
}

HOT_INLINE struct block *block_right(const struct block *block)
{
    return block_plus(block, block->units);
}

HOT_INLINE size_t units_between(const struct block *from, const struct block *to)
{
    return ((uintptr_t)to - (uintptr_t)from) / UNIT;
}

/*
 * Keyed by address, so a header that was copied elsewhere does not pass. It is a plain sum for the
 * sizes that hits see, and any change to one byte of `units` changes it.
 */
HOT_INLINE uint16_t header_check(tag_key key, const struct block *block, size_t units)
{
    return (uint16_t)((uintptr_t)(block + 1) + units + (units >> 16) + key + 0x6b6d);
}

HOT_INLINE uint8_t block_state(const struct block *block)
{
    return RACY_READ(block->state);
}

HOT_INLINE void block_set_state(struct block *block, enum block_state state)
{
    RACY_WRITE(block->state, (uint8_t)state);
}

HOT_INLINE void block_set_left(struct block *block, uint8_t left)
{
    RACY_WRITE(block->left, left);
}

HOT_INLINE bool block_intact(tag_key key, const struct block *block)
{
    return USUALLY(block->check == header_check(key, block, block->units)) &&
           USUALLY((int8_t)RACY_READ(block->left) >= LEFT_FREE);
}

HOT_INLINE bool block_is(tag_key key, const struct block *block, enum block_state state)
{
    return block_state(block) == state && block_intact(key, block);
}

HOT_INLINE void block_seal(tag_key key, struct block *block, size_t units, enum block_state state)
{
    block->units = (uint32_t)units;
    block->check = header_check(key, block, units);
    block_set_state(block, state);
}

/* Starts a new block after one that is not free. */
HOT_INLINE void block_begin(tag_key key, struct block *block, size_t units, enum block_state state)
{
    block_set_left(block, LEFT_TAKEN);
    block_seal(key, block, units, state);
}

HOT_INLINE struct footer *footer_before(const struct block *block)
{
    return (struct footer *)block - 1;
}

HOT_INLINE uint32_t footer_check(const struct block *right, size_t units)
{
    return (uint32_t)((uintptr_t)right - units * 3);
}

/* The block that the footer before `right` leads to, or NULL if the footer is damaged. */
HOT_INLINE struct block *block_left(const struct block *right)
{
    const struct footer *footer = footer_before(right);

    if (footer->units != MIN_UNITS && footer->check != footer_check(right, footer->units))
        return NULL;
    return (struct block *)((uintptr_t)right - footer->units * UNIT);
}

/* Whether a row of blocks may hold this header. */
HOT_INLINE bool block_is_real(tag_key key, const struct block *block)
{
    uint8_t state = block_state(block);

    return block_intact(key, block) &&
           (state == BLOCK_USED || state == BLOCK_CACHED || state == BLOCK_FREE ||
            state == BLOCK_OWN || state == BLOCK_FENCE || state == BLOCK_DAMAGED);
}

/* Adjacent blocks. */
struct block_row {
    struct block *first, *fence;
    tag_key key;
};

#endif
