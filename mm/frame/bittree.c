#include "bittree.h"

static uint64_t bits_from(size_t bit)
{
    return ~(uint64_t)0 << (bit % 64);
}

OUT_OF_LINE void bits_assign(uint64_t *words, size_t from, size_t to, bool value)
{
    while (from < to) {
        size_t stop = lesser(to, floor_to(from, 64) + 64);
        uint64_t mask = bits_from(from) & (stop % 64 ? ~bits_from(stop) : ~(uint64_t)0);

        if (stop - from == 64) {
            stop = floor_to(to, 64);
            fill_bytes(&words[from / 64], value ? 0xff : 0, (stop - from) / 8);
        } else if (value) {
            words[from / 64] |= mask;
        } else {
            words[from / 64] &= ~mask;
        }
        from = stop;
    }
}

OUT_OF_LINE size_t bits_find(const uint64_t *words, size_t from, size_t to, bool value)
{
    uint64_t unwanted = value ? 0 : ~(uint64_t)0, found;
    const uint64_t *word, *last;

    if (from >= to)
        return to;
    word = &words[from / 64];
    last = &words[(to - 1) / 64];
    found = (*word ^ unwanted) & bits_from(from);
    while (!found && word < last)
        found = *++word ^ unwanted;
    return found ? lesser(to, (size_t)(word - words) * 64 + lowest_bit(found)) : to;
}

SELDOM size_t bittree_layout(struct bittree *tree, size_t bits, uint64_t *storage)
{
    size_t total = 0;

    for (tree->top = 0;; tree->top++) {
        bits = (bits + 63) / 64;
        tree->level[tree->top] = storage ? storage + total : NULL;
        tree->words[tree->top] = bits;
        total += bits;
        if (bits <= 1)
            return total;
    }
}

OUT_OF_LINE void bittree_set(struct bittree *tree, size_t from, size_t to)
{
    for (unsigned level = 0; level <= tree->top; level++) {
        bits_assign(tree->level[level], from, to, true);
        from /= 64;
        to = (to + 63) / 64;
    }
}

void bittree_forget(struct bittree *tree, size_t word)
{
    for (unsigned level = 0; level < tree->top && !tree->level[level][word]; level++, word /= 64)
        tree->level[level + 1][word / 64] &= ~only_bit(word);
}

size_t bittree_last_word(struct bittree *tree)
{
    while (tree->level[tree->top][0]) {
        size_t word = 0;

        for (unsigned level = tree->top; level > 0; level--)
            word = word * 64 + highest_bit(tree->level[level][word]);
        if (tree->level[0][word])
            return word;
        bittree_forget(tree, word);
    }
    return BITTREE_NONE;
}

size_t bittree_next_word(const struct bittree *tree, size_t word)
{
    if (!tree->top)
        return word ? BITTREE_NONE : 0;
    for (unsigned level = 1; level <= tree->top && word / 64 < tree->words[level]; level++) {
        uint64_t later = tree->level[level][word / 64] & bits_from(word);

        if (later) {
            word = floor_to(word, 64) + lowest_bit(later);
            while (--level)
                word = word * 64 + lowest_bit(tree->level[level][word]);
            return word;
        }
        word = word / 64 + 1;
    }
    return BITTREE_NONE;
}
