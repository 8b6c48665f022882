#include "items.h"

INTERNAL_DATA struct item_notes item_notes;

#define UNITS_AT(doubling, eighths) ((KIBI / UNIT / 8 * (8 + (eighths)) << (doubling)) + 1)
#define LIST_AT(doubling, eighths)                                                                 \
    ((doubling) < 3    ? UNITS_AT(doubling, eighths)                                               \
     : (doubling) == 3 ? EXACT_UNITS + (UNITS_AT(doubling, eighths) - EXACT_UNITS) / CLASS_STEP    \
                       : CLASS_LISTS + (size_t)8 * (doubling) + (eighths) - 33)
#define SIZE_AT(n, eighths) {(uint16_t)UNITS_AT(n, eighths), (uint16_t)LIST_AT(n, eighths)}
#define DOUBLING(n)                                                                                \
    SIZE_AT(n, 1), SIZE_AT(n, 2), SIZE_AT(n, 3), SIZE_AT(n, 4), SIZE_AT(n, 5), SIZE_AT(n, 6),      \
        SIZE_AT(n, 7), SIZE_AT(n, 8)

/* A table, since random sizes would defeat the branch predictor. */
INTERNAL_DATA const struct coarse_size coarse_sizes[COARSE_SIZES] = {
    DOUBLING(0), DOUBLING(1), DOUBLING(2), DOUBLING(3),
    DOUBLING(4), DOUBLING(5), DOUBLING(6), DOUBLING(7)};

OUT_OF_LINE size_t upper_list_item_units(size_t list)
{
    if (list >= BLOCK_LISTS)
        return list_client(list)->item_units;
    if (list >= CLASS_LISTS)
        return coarse_sizes[COARSE_SIZES - (BLOCK_LISTS - list)].units;
    return EXACT_UNITS + (list - EXACT_UNITS) * CLASS_STEP;
}

SELDOM void item_condemn(size_t list, struct cached *item)
{
    struct block *block = block_of(item);
    bool header_is_sound = list >= BLOCK_LISTS || block_is(SMALL_KEY, block, BLOCK_CACHED);

    item_notes.lost_items = true;
    if (list < BLOCK_LISTS && block_state(block) == BLOCK_DAMAGED)
        return;
    item_notes.damage = header_is_sound ? (uintptr_t)item : (uintptr_t)block;
    if (list < BLOCK_LISTS)
        block_set_state(block, BLOCK_DAMAGED);
}
