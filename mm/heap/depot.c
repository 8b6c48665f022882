#include "depot.h"

INTERNAL_DATA struct depot depot;

OUT_OF_LINE void depot_put(size_t index, struct cached *head, size_t count)
{
    uint16_t number = depot.recycled;

    if (number)
        depot.recycled = depot.chains[number].below;
    else
        number = (uint16_t)++depot.ever_used;
    depot.chains[number] = (struct chain){head, (uint32_t)count, depot.top[index]};
    depot.top[index] = number;
    depot.stocked[index / 64] |= only_bit(index);
    depot.bytes += count * list_item_bytes(index);
    depot.in_use++;
}

void depot_remove(size_t index, size_t count)
{
    uint16_t number = depot.top[index];
    struct chain *chain = &depot.chains[number];

    depot.bytes -= count * list_item_bytes(index);
    chain->count -= (uint32_t)count;
    if (chain->count)
        return;
    depot.top[index] = chain->below;
    if (!chain->below)
        depot.stocked[index / 64] &= ~only_bit(index);
    chain->below = depot.recycled;
    depot.recycled = number;
    depot.in_use--;
}

struct cached *depot_take_one(size_t index)
{
    struct chain *chain = depot_top(index);
    struct cached *item = chain->head;

    if (RARELY(!item || !quick_vet(index, item))) {
        depot_remove(index, chain->count);
        return NULL;
    }
    chain->head = item->next;
    depot_remove(index, 1);
    return item;
}

OUT_OF_LINE size_t last_list_in(const uint64_t *bitmap)
{
    const uint64_t *word = bitmap + LIST_WORDS;

    while (!*--word)
        if (word == bitmap)
            return 0;
    return (size_t)(word - bitmap) * 64 + highest_bit(*word);
}
