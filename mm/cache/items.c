#include "items.h"

INTERNAL_DATA struct item_notes item_notes;

#define COARSE_UNITS_AT(rank) (((KIBI / UNIT / 8 * (9 + (rank) % 8)) << (rank) / 8) + 1)
#define COARSE_LIST_AT(rank)                                                                       \
    ((rank) < 24   ? COARSE_UNITS_AT(rank)                                                         \
     : (rank) < 32 ? EXACT_UNITS + (COARSE_UNITS_AT(rank) - EXACT_UNITS) / CLASS_STEP              \
                   : CLASS_LISTS - 32 + (rank))
#define COARSE_SIZE(rank)                                                                          \
    {                                                                                              \
        (uint16_t) COARSE_UNITS_AT(rank), (uint16_t)COARSE_LIST_AT(rank)                           \
    }
#define DOUBLING(n)                                                                                \
    COARSE_SIZE(8 * (n)), COARSE_SIZE(8 * (n) + 1), COARSE_SIZE(8 * (n) + 2),                      \
        COARSE_SIZE(8 * (n) + 3), COARSE_SIZE(8 * (n) + 4), COARSE_SIZE(8 * (n) + 5),              \
        COARSE_SIZE(8 * (n) + 6), COARSE_SIZE(8 * (n) + 7)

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
