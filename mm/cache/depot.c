#include "depot.h"

/* The count goes into the first item's guard twice over, so damage cannot pass for one. */
#define EACH_HALF 0x100000001

INTERNAL_DATA struct chain_depot chain_depot;

static uintptr_t chain_guard(const struct cached *head)
{
    return scramble(scramble((uintptr_t)head->below) + cached_guard(head, head->next));
}

size_t depot_chain_length(const struct cached *head)
{
    uint64_t counts = head->guard ^ chain_guard(head);

    return counts == (uint32_t)counts * (uint64_t)EACH_HALF ? (uint32_t)counts : 0;
}

SELDOM void depot_put(size_t list, struct cached *head, size_t count)
{
    ASSERT_LOCKED();
    if (!head || RARELY(!item_verify(list, head)))
        return;
    ASSERT(count && count == (uint32_t)count);
    head->below = chain_depot.top[list];
    head->guard = chain_guard(head) ^ count * EACH_HALF;
    chain_depot.top[list] = head;
    chain_depot.stocked[list / 64] |= only_bit(list);
    chain_depot.bytes += count * list_item_units(list) * UNIT;
    if (list >= BLOCK_LISTS)
        list_client(list)->in_depot += count;
}

SELDOM struct chain depot_take(size_t list)
{
    struct chain chain;

    ASSERT_LOCKED();
    chain.head = chain_depot.top[list];
    chain.count = chain.head ? depot_chain_length(chain.head) : 0;
    if (USUALLY(chain.count))
        cached_link(chain.head, chain.head->next);
    else if (chain.head)
        item_condemn(list, chain.head);
    chain.head = chain.count ? chain.head : NULL;
    chain_depot.top[list] = chain.head ? chain.head->below : NULL;
    if (!chain_depot.top[list])
        chain_depot.stocked[list / 64] &= ~only_bit(list);
    chain_depot.bytes -= chain.count * list_item_units(list) * UNIT;
    if (list >= BLOCK_LISTS)
        list_client(list)->in_depot -= chain.count;
    return chain;
}

OUT_OF_LINE size_t depot_last_list(void)
{
    const uint64_t *word = chain_depot.stocked + LIST_WORDS;

    if (!chain_depot.bytes)
        return 0;
    while (!*--word)
        if (word == chain_depot.stocked) /* what was lost to damage still counts */
            return 0;
    return (size_t)(word - chain_depot.stocked) * 64 + highest_bit(*word);
}
