#include "heap.h"

SELDOM void heap_condemn(struct heap *heap, struct block *block, const void *damage)
{
    if (block_state(block) != BLOCK_DAMAGED && !heap->damage)
        heap->damage = (uintptr_t)damage;
    block_set_state(block, BLOCK_DAMAGED);
    heap->scarred = true;
    if (heap->remainder == block)
        heap->remainder = NULL;
}

HOT_INLINE bool is_sound_and_free(const struct block *block)
{
    return USUALLY(block_state(block) == BLOCK_FREE) && block_intact(block) &&
           USUALLY(links_intact(as_free(block)));
}

/* Returns whether the damage is news. */
OUT_OF_LINE static bool condemn_free(struct heap *heap, struct block *block)
{
    bool news = block_state(block) != BLOCK_DAMAGED;

    heap_condemn(heap, block, block_is(block, BLOCK_FREE) ? block_payload(block) : block);
    return news;
}

HOT_INLINE bool vet(struct heap *heap, struct block *block)
{
    if (is_sound_and_free(block))
        return true;
    condemn_free(heap, block);
    return false;
}

OUT_OF_LINE bool heap_vet(struct heap *heap, struct block *block)
{
    return vet(heap, block);
}

HOT_INLINE void unlist(struct heap *heap, struct block *block)
{
    if (block == heap->remainder)
        heap->remainder = NULL;
    else
        bins_remove(&heap->bins, as_free(block));
}

static void enlist(struct heap *heap, struct block *block)
{
    bins_insert(&heap->bins, as_free(block));
}

/* Its links are about to be replaced, so only its size has to be sound. */
void heap_bin_remainder(struct heap *heap)
{
    struct block *block = heap->remainder;

    heap->remainder = NULL;
    if (block && USUALLY(block_is(block, BLOCK_FREE)))
        bins_insert(&heap->bins, as_free(block));
    else if (block)
        heap_condemn(heap, block, block);
}

/* It has links that lead nowhere, so that a write after free shows here too. */
HOT_INLINE void set_remainder(struct heap *heap, struct block *block)
{
    link_set_next(as_free(block), NULL);
    link_set_prev(as_free(block), NULL);
    if (heap->remainder)
        heap_bin_remainder(heap);
    heap->remainder = block;
}

HOT_INLINE void mark_free(struct block *block, size_t units)
{
    struct block *right = block_plus(block, units);

    block_seal(block, units, BLOCK_FREE);
    *footer_before(right) = (struct footer){footer_check(right, units), (uint32_t)units};
    block_set_left(right, LEFT_FREE);
}

struct block *heap_fit(struct heap *heap, size_t units)
{
    for (;;) {
        unsigned bin = bin_of(units);
        struct block *found = (struct block *)heap->bins.head[bin], *remainder = heap->remainder;

        if (!found || found->units < units) {
            bin = bins_first_from(&heap->bins, bin + 1);
            found = bin < BIN_COUNT ? &heap->bins.head[bin]->tag : NULL;
        }
        if (remainder && remainder->units >= units && (!found || remainder->units <= found->units))
            found = remainder;
        if (!found || USUALLY(vet(heap, found)))
            return found;
        if (found != remainder) /* nothing after a damaged block can be reached safely */
            bins_empty(&heap->bins, bin);
    }
}

size_t heap_lead(const struct block *block, struct alignment alignment)
{
    size_t lead = -((uintptr_t)(block + 1) + alignment.skew) & (alignment.align - 1);

    return (lead == UNIT ? lead + alignment.align : lead) / UNIT;
}

OUT_OF_LINE struct block *heap_fit_aligned(struct heap *heap, size_t units,
                                           struct alignment alignment, size_t *lead)
{
    struct block *block = heap_fit(heap, units);

    if (block && heap_lead(block, alignment) + units > block->units)
        block = heap_fit(heap, lesser(units + alignment_slack(alignment), UINT32_MAX));
    *lead = block ? heap_lead(block, alignment) : 0;
    return block && *lead + units <= block->units ? block : NULL;
}

struct block *heap_take(struct heap *heap, struct block *block, size_t lead, size_t units,
                        enum block_state state)
{
    size_t rest = block->units - lead - units;

    unlist(heap, block);
    if (RARELY(lead)) {
        mark_free(block, lead);
        enlist(heap, block);
        block = block_plus(block, lead);
    }
    if (rest < MIN_UNITS) {
        units += rest;
        block_set_left(block_plus(block, units), LEFT_TAKEN);
    } else {
        block_set_left(block_plus(block, units), LEFT_TAKEN);
        mark_free(block_plus(block, units), rest);
        set_remainder(heap, block_plus(block, units));
    }
    heap->free_units -= units;
    block_seal(block, units, state);
    return block;
}

/* What `block->left` points to cannot be merged after all. Returns whether that is news. */
OUT_OF_LINE static bool disown_left(struct heap *heap, struct block *block)
{
    struct block *left = block_left(block);

    block_set_left(block, LEFT_TAKEN);
    if (left && (block_right(left) == block || block_state(left) == BLOCK_DAMAGED))
        return condemn_free(heap, left);
    heap->damage = (uintptr_t)footer_before(block);
    return heap->scarred = true;
}

/* These two set `*neighbour` to the checked free block, or NULL. False means new damage. */
HOT_INLINE bool free_left(struct heap *heap, struct block *block, struct block **neighbour)
{
    *neighbour = NULL;
    if (block->left == LEFT_FREE) {
        struct block *left = block_left(block);

        if (RARELY(!left) || RARELY(block_right(left) != block) || !is_sound_and_free(left))
            return !disown_left(heap, block);
        *neighbour = left;
    }
    return true;
}

HOT_INLINE bool free_right(struct heap *heap, struct block *block, struct block **neighbour)
{
    struct block *right = block_right(block);
    bool is_free = block_state(right) == BLOCK_FREE;

    *neighbour = NULL;
    if (RARELY(is_free ? !is_sound_and_free(right) : !block_intact(right)))
        return !condemn_free(heap, right);
    *neighbour = is_free ? right : NULL;
    return true;
}

OUT_OF_LINE struct block *heap_free_left(struct heap *heap, struct block *block)
{
    struct block *left;

    free_left(heap, block, &left);
    return left;
}

OUT_OF_LINE static struct block *heap_free_right(struct heap *heap, struct block *block)
{
    struct block *right;

    free_right(heap, block, &right);
    return right;
}

struct block *heap_free(struct heap *heap, struct block *block)
{
    struct block *left, *right;
    size_t units;

    if (!free_right(heap, block, &right) || !free_left(heap, block, &left))
        return NULL;
    units = block->units;
    heap->free_units += units;
    if (right) {
        unlist(heap, right);
        units += right->units;
        block_set_state(right, BLOCK_MERGED);
    }
    if (left) {
        unlist(heap, left);
        units += left->units;
        block_set_state(block, BLOCK_MERGED);
        block = left;
    }
    mark_free(block, units);

    /* Frees come in runs too, so a block that is growing at one end stays out of the bins. */
    if (!heap->remainder || !left != !right)
        set_remainder(heap, block);
    else
        enlist(heap, block);
    return block;
}

struct block *heap_add(struct heap *heap, struct block *from, struct block *to)
{
    block_seal(from, units_between(from, to), BLOCK_OWN);
    return heap_discard(heap, from);
}

/* Makes one block, in the state of `kept`, of two that are taken. */
OUT_OF_LINE static void join(struct block *left, struct block *right, const struct block *kept)
{
    block_seal(left, (size_t)left->units + right->units, (enum block_state)kept->state);
    block_set_state(right, BLOCK_MERGED);
}

OUT_OF_LINE bool heap_resize(struct heap *heap, struct block *block, size_t units)
{
    struct block *end = block_right(block);

    if (units > block->units) {
        struct block *right = heap_free_right(heap, block);

        if (!right || right->units < units - block->units)
            return false;
        /* A sliver of one unit will do, since it is joined at once. */
        join(block, heap_take(heap, right, 0, units - block->units, BLOCK_OWN), block);
    } else if (block->units - units >= MIN_UNITS) {
        block_seal(block, units, (enum block_state)block->state);
        block_set_left(block_right(block), LEFT_TAKEN);
        heap_add(heap, block_right(block), end);
    }
    return true;
}

OUT_OF_LINE struct block *heap_widen(struct heap *heap, struct block *block, size_t units)
{
    struct block *left = heap_free_left(heap, block), *right = heap_free_right(heap, block);
    size_t near;

    if (!left)
        return NULL;
    near = (size_t)left->units + block->units;
    if (near < units) {
        if (!right || near + right->units < units)
            return NULL;
        heap_resize(heap, block, units - left->units);
    }
    join(heap_take(heap, left, 0, left->units, BLOCK_OWN), block, block);
    return left;
}

/* Looks at a bounded number of the last bin's blocks, which are all within 1/16 of each other. */
SELDOM void heap_fill_stats(const struct heap *heap, struct kmem_stats *stats)
{
    const struct free_block *block = heap->bins.head[bins_last_before(&heap->bins, BIN_COUNT)];
    size_t units = heap->remainder ? heap->remainder->units : 0;

    for (int seen = 0; block && links_intact(block) && seen < 256; seen++, block = block->next)
        units = greater(units, block->tag.units);
    fill_bytes(stats, 0, sizeof *stats);
    stats->largest_free = units ? units * UNIT - HEADER : 0;
    stats->free = heap->free_units * UNIT;
    stats->free_blocks = heap->bins.count + !!heap->remainder;
}
