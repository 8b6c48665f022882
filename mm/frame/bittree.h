/*
 * A bitmap with summaries: bit i of one level is set if word i of the level below may be non-zero.
 * Setting bits keeps that true. Clearing leaves the summaries alone, and searches tidy up as they
 * pass, so taking and returning a word's last bit touches one word.
 */
#ifndef KMEM_BITTREE_H
#define KMEM_BITTREE_H

#include "../port/base.h"

#define BITTREE_LEVELS 7 /* 2^42 bits: more frames than x86-64 can address */
#define BITTREE_NONE   SIZE_MAX

struct bittree {
    uint64_t *level[BITTREE_LEVELS + 1]; /* NULL above the top */
    size_t words[BITTREE_LEVELS];
    unsigned top; /* the level that has one word */
};

/* Plain bitmaps, over the bits in [from, to). */
INTERNAL void bits_assign(uint64_t *words, size_t from, size_t to, bool value);
/* The first bit that has `value`, or `to`. */
INTERNAL size_t bits_find(const uint64_t *words, size_t from, size_t to, bool value);

/* Lays the tree out over `storage`, which may be NULL, and returns the words that it needs. */
INTERNAL size_t bittree_layout(struct bittree *tree, size_t bits, uint64_t *storage);
INTERNAL void bittree_set(struct bittree *tree, size_t from, size_t to);
/* The index of the last non-zero word, or BITTREE_NONE. */
INTERNAL size_t bittree_last_word(struct bittree *tree);
/* The first word from `word` on that the summaries do not rule out, or BITTREE_NONE. */
INTERNAL size_t bittree_next_word(const struct bittree *tree, size_t word);
/* Call on emptying a word that may stay empty, so that no search meets many such. */
INTERNAL void bittree_forget(struct bittree *tree, size_t word);

HOT_INLINE void bittree_set_one(struct bittree *tree, size_t bit)
{
    uint64_t *const *level = tree->level;

    for (uint64_t old = 0; !old && *level; level++, bit /= 64) {
        old = (*level)[bit / 64];
        (*level)[bit / 64] = old | only_bit(bit);
    }
}

#endif
