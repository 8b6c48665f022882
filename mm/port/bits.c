#include "bits.h"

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
