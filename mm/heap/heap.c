#include "heap.h"

SELDOM void heap_condemn(struct heap *heap, struct block *block, const void *damage)
{
    if (block_state(block) != BLOCK_DAMAGED && !heap->damage)
        heap->damage = (uintptr_t)damage;
    block_set_state(block, BLOCK_DAMAGED);
    heap->lost_blocks = true;
    if (heap->remainder == block)
        heap->remainder = NULL;
}

HOT_INLINE bool is_sound_and_free(const struct heap *heap, const struct block *block)
{
    return USUALLY(block_state(block) == BLOCK_FREE) && block_intact(heap->key, block) &&
           USUALLY(links_intact(as_free(block)));
}

/* Returns whether the damage is news. */
OUT_OF_LINE static bool condemn_free(struct heap *heap, struct block *block)
{
    bool news = block_state(block) != BLOCK_DAMAGED;

    heap_condemn(heap, block,
                 block_is(heap->key, block, BLOCK_FREE) ? block_payload(block) : block);
    return news;
}

HOT_INLINE bool verify_free(struct heap *heap, struct block *block)
{
    if (is_sound_and_free(heap, block))
        return true;
    condemn_free(heap, block);
    return false;
}

SELDOM bool heap_verify_free(struct heap *heap, struct block *block)
{
    return verify_free(heap, block);
}

void heap_watch(struct heap *heap, struct heap_cursor *cursor)
{
    __asm__("" : "+r"(cursor)); /* or gcc warns that a local's address is kept */
    cursor->next = heap->cursors;
    cursor->link = &heap->cursors;
    if (cursor->next)
        cursor->next->link = &cursor->next;
    heap->cursors = cursor;
}

void heap_unwatch(struct heap_cursor *cursor)
{
    *cursor->link = cursor->next;
    if (cursor->next)
        cursor->next->link = cursor->link;
}

SELDOM static void move_cursors(const struct heap *heap, enum cursor_kind kind,
                                const struct block *from, struct block *to)
{
    for (struct heap_cursor *cursor = heap->cursors; cursor; cursor = cursor->next)
        if (cursor->at == from && cursor->kind == kind)
            cursor->at = to;
}

HOT_INLINE void end_block(const struct heap *heap, struct block *block, struct block *heir)
{
    block_set_state(block, BLOCK_MERGED);
    if (RARELY(heap->cursors))
        move_cursors(heap, CURSOR_BY_ADDRESS, block, heir);
}

void heap_end_block(const struct heap *heap, struct block *block)
{
    end_block(heap, block, NULL);
}

OUT_OF_LINE static void take_out_of_bin(struct heap *heap, struct block *block)
{
    bins_remove(&heap->bins, as_free(block));
    if (RARELY(heap->cursors))
        move_cursors(heap, CURSOR_IN_BIN, block, (struct block *)as_free(block)->next);
}

HOT_INLINE void unlist(struct heap *heap, struct block *block)
{
    ASSERT(block_state(block) == BLOCK_FREE);
    if (block == heap->remainder)
        heap->remainder = NULL;
    else
        take_out_of_bin(heap, block);
}

OUT_OF_LINE static void enlist(struct heap *heap, struct block *block)
{
    bins_insert(&heap->bins, as_free(block));
}

/* Its links are about to be replaced, so only its size has to be sound. */
void heap_bin_remainder(struct heap *heap)
{
    struct block *block = heap->remainder;

    heap->remainder = NULL;
    if (block && USUALLY(block_is(heap->key, block, BLOCK_FREE)))
        enlist(heap, block);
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

HOT_INLINE void mark_free(const struct heap *heap, struct block *block, size_t units)
{
    struct block *right = block_plus(block, units);

    block_seal(heap->key, block, units, BLOCK_FREE);
    footer_before(right)->check = footer_check(right, units);
    footer_before(right)->units = (uint32_t)units;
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
        if (!found || USUALLY(verify_free(heap, found)))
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

struct block *heap_take(struct heap *heap, struct block *block, size_t lead, size_t units,
                        enum block_state state)
{
    size_t rest = block->units - lead - units;

    ASSERT(lead != 1 && lead + units <= block->units);
    unlist(heap, block);
    if (RARELY(lead)) {
        mark_free(heap, block, lead);
        enlist(heap, block);
        block = block_plus(block, lead);
    }
    if (rest < MIN_UNITS) {
        units += rest;
        block_set_left(block_plus(block, units), LEFT_TAKEN);
    } else {
        block_set_left(block_plus(block, units), LEFT_TAKEN);
        mark_free(heap, block_plus(block, units), rest);
        set_remainder(heap, block_plus(block, units));
    }
    heap->free_units -= units;
    block_seal(heap->key, block, units, state);
    return block;
}

/* What `block->left` points to cannot be merged after all. Returns whether that is news. */
SELDOM static bool disown_left(struct heap *heap, struct block *block)
{
    struct block *left = block_left(block);

    block_set_left(block, LEFT_TAKEN);
    if (left && (block_right(left) == block || block_state(left) == BLOCK_DAMAGED))
        return condemn_free(heap, left);
    heap->damage = (uintptr_t)footer_before(block);
    return heap->lost_blocks = true;
}

/* These two set `*neighbour` to the checked free block, or NULL. False means new damage. */
HOT_INLINE bool free_left(struct heap *heap, struct block *block, struct block **neighbour)
{
    *neighbour = NULL;
    if (block->left == LEFT_FREE) {
        struct block *left = block_left(block);

        if (RARELY(!left) || RARELY(block_right(left) != block) || !is_sound_and_free(heap, left))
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
    if (RARELY(is_free ? !is_sound_and_free(heap, right) : !block_intact(heap->key, right)))
        return !condemn_free(heap, right);
    *neighbour = is_free ? right : NULL;
    return true;
}

SELDOM struct block *heap_left_if_free(struct heap *heap, struct block *block)
{
    struct block *left;

    free_left(heap, block, &left);
    return left;
}

OUT_OF_LINE static struct block *heap_right_if_free(struct heap *heap, struct block *block)
{
    struct block *right = block_right(block);

    if (block_intact(heap->key, right) && block_state(right) != BLOCK_FREE)
        return NULL;
    return heap_verify_free(heap, right) ? right : NULL;
}

struct block *heap_free_unless_damaged(struct heap *heap, struct block *block)
{
    struct block *left, *right;
    size_t units;

    ASSERT(block_state(block) != BLOCK_FREE && block->units >= MIN_UNITS);
    if (!free_right(heap, block, &right) || !free_left(heap, block, &left))
        return NULL;
    units = block->units;
    heap->free_units += units;
    if (right) {
        unlist(heap, right);
        units += right->units;
        end_block(heap, right, block);
    }
    if (left) {
        unlist(heap, left);
        units += left->units;
        end_block(heap, block, left);
        block = left;
    }
    mark_free(heap, block, units);

    /* Frees come in runs too, so a block that is growing at one end stays out of the bins. */
    if (!heap->remainder || !left != !right)
        set_remainder(heap, block);
    else
        enlist(heap, block);
    return block;
}

struct block *heap_add(struct heap *heap, struct block *from, struct block *to)
{
    block_seal(heap->key, from, units_between(from, to), BLOCK_OWN);
    return heap_free(heap, from);
}

/* Makes one block, in the state of `kept`, of two that are taken. */
OUT_OF_LINE static void join(const struct heap *heap, struct block *left, struct block *right,
                             const struct block *kept)
{
    block_seal(heap->key, left, (size_t)left->units + right->units, (enum block_state)kept->state);
    end_block(heap, right, left);
}

SELDOM bool heap_resize(struct heap *heap, struct block *block, size_t units)
{
    struct block *end = block_right(block);

    if (units > block->units) {
        struct block *right = heap_right_if_free(heap, block);

        if (!right || right->units < units - block->units)
            return false;
        /* A sliver of one unit will do, since it is joined at once. */
        join(heap, block, heap_take(heap, right, 0, units - block->units, BLOCK_OWN), block);
    } else if (block->units - units >= MIN_UNITS) {
        block_seal(heap->key, block, units, (enum block_state)block->state);
        block_set_left(block_right(block), LEFT_TAKEN);
        heap_add(heap, block_right(block), end);
    }
    return true;
}

SELDOM struct block *heap_widen(struct heap *heap, struct block *block, size_t units)
{
    struct block *left = heap_left_if_free(heap, block), *right = heap_right_if_free(heap, block);
    size_t near;

    if (!left)
        return NULL;
    near = (size_t)left->units + block->units;
    if (near < units) {
        if (!right || near + right->units < units)
            return NULL;
        heap_resize(heap, block, units - left->units);
    }
    join(heap, heap_take(heap, left, 0, left->units, BLOCK_OWN), block, block);
    return left;
}

/* Looks at a bounded number of the last bin's blocks, which are all within 1/16 of each other. */
SELDOM void heap_add_to_stats(const struct heap *heap, struct kmem_stats *stats)
{
    const struct free_block *block = heap->bins.head[bins_last_before(&heap->bins, BIN_COUNT)];
    size_t units = heap->remainder ? heap->remainder->units : 0;

    for (int seen = 0; block && links_intact(block) && seen < 256; seen++, block = block->next)
        units = greater(units, block->tag.units);
    stats->largest_free = greater(stats->largest_free, units ? units * UNIT - HEADER : 0);
    stats->free += heap->free_units * UNIT;
    stats->free_blocks += heap->bins.count + !!heap->remainder;
}
