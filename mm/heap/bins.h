/*
 * Free blocks by size: one bin for each size under 32 units, then sixteen to each doubling. Two
 * levels of bitmap find the next bin that is not empty.
 */
#ifndef KMEM_BINS_H
#define KMEM_BINS_H

#include "block.h"

#define BIN_STEP_BITS 4
#define BIN_COUNT     ((33 - BIN_STEP_BITS) << BIN_STEP_BITS)
#define BIN_WORDS     (BIN_COUNT / 64 + 1)

/* Each link has a check, so a write after free is caught before the link is followed. */
struct OVERLAY free_block {
    struct block tag;
    struct free_block *next, *prev;
    uint16_t next_check, prev_check;
};

struct bins {
    uint64_t words_in_use;
    uint64_t in_use[BIN_WORDS];
    size_t count;
    struct free_block *head[BIN_COUNT];
};

HOT_INLINE struct free_block *as_free(const void *block)
{
    return (struct free_block *)block;
}

HOT_INLINE unsigned bin_of(size_t units)
{
    size_t shift = (size_t)highest_bit(units | 1 << BIN_STEP_BITS) - BIN_STEP_BITS;

    return (unsigned)((shift << BIN_STEP_BITS) + (units >> shift));
}

HOT_INLINE uint16_t link_check(const struct free_block *block, const struct free_block *link)
{
    return (uint16_t)(scramble((uintptr_t)block + (uintptr_t)link) >> 48);
}

HOT_INLINE void link_set_next(struct free_block *block, struct free_block *next)
{
    block->next = next;
    block->next_check = link_check(block, next);
}

HOT_INLINE void link_set_prev(struct free_block *block, struct free_block *prev)
{
    block->prev = prev;
    block->prev_check = link_check(block, prev);
}

HOT_INLINE bool links_intact(const struct free_block *block)
{
    return block->next_check == link_check(block, block->next) &&
           block->prev_check == link_check(block, block->prev);
}

HOT_INLINE void bins_insert(struct bins *bins, struct free_block *block)
{
    unsigned bin = bin_of(block->tag.units);
    struct free_block *next = bins->head[bin];

    link_set_next(block, next);
    link_set_prev(block, NULL);
    bins->head[bin] = block;
    bins->count++;
    if (next) {
        link_set_prev(next, block);
    } else {
        bins->in_use[bin / 64] |= only_bit(bin);
        bins->words_in_use |= only_bit(bin / 64);
    }
}

HOT_INLINE void bins_empty(struct bins *bins, unsigned bin)
{
    bins->head[bin] = NULL;
    bins->in_use[bin / 64] &= ~only_bit(bin);
    if (!bins->in_use[bin / 64])
        bins->words_in_use &= ~only_bit(bin / 64);
}

HOT_INLINE void bins_remove(struct bins *bins, struct free_block *block)
{
    struct free_block *next = block->next, *prev = block->prev;
    unsigned bin;

    bins->count--;
    if (next)
        link_set_prev(next, prev);
    if (prev) {
        link_set_next(prev, next);
        return;
    }
    bin = bin_of(block->tag.units);
    if (RARELY(bins->head[bin] != block)) /* its list was abandoned after damage */
        return;
    if (next)
        bins->head[bin] = next;
    else
        bins_empty(bins, bin);
}

/* The first bin from `bin` on that is not empty, or BIN_COUNT. */
HOT_INLINE unsigned bins_first_from(const struct bins *bins, unsigned bin)
{
    uint64_t later = bins->in_use[bin / 64] >> (bin % 64), words;

    if (later)
        return bin + lowest_bit(later);
    words = bins->words_in_use & ~(uint64_t)1 << (bin / 64);
    return words ? lowest_bit(words) * 64 + lowest_bit(bins->in_use[lowest_bit(words)]) : BIN_COUNT;
}

/* The last bin before `bin` that is not empty, or 0, which is never used. */
HOT_INLINE unsigned bins_last_before(const struct bins *bins, unsigned bin)
{
    uint64_t earlier = bins->in_use[bin / 64] & (only_bit(bin) - 1), words;

    if (earlier)
        return bin / 64 * 64 + highest_bit(earlier);
    words = bins->words_in_use & (only_bit(bin / 64) - 1);
    return words ? highest_bit(words) * 64 + highest_bit(bins->in_use[highest_bit(words)]) : 0;
}

#endif
