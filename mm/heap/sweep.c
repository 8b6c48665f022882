#include "sweep.h"

#define SWEEP_STEP 16 /* blocks in one hold of the lock */

struct sweep sweep_begin(size_t least_units)
{
    return (struct sweep){BIN_COUNT, bin_of(least_units), NULL, 0, 4 * main_heap.bins.count + 4};
}

/* While the lock was down, the block may have been taken, merged or unmapped. */
__attribute__((no_sanitize_thread)) static bool still_in_bin(const struct free_block *block,
                                                             unsigned bin)
{
    return (in_common_span(&block->next) || segment_at((uintptr_t)block)) &&
           block->tag.state == BLOCK_FREE &&
           block->tag.check == header_check(&block->tag, block->tag.units) &&
           bin_of(block->tag.units) == bin && links_intact(block);
}

OUT_OF_LINE struct block *sweep_next(struct sweep *sweep, lock_token *token)
{
    while (sweep->visited++ < sweep->most) {
        struct free_block *block;

        if (sweep->visited % SWEEP_STEP == 0)
            lock_breathe(token);
        heap_bin_remainder(&main_heap);
        block = sweep->next;
        if (block && !still_in_bin(block, sweep->bin))
            block = main_heap.bins.head[sweep->bin];
        if (!block) {
            sweep->bin = bins_last_before(&main_heap.bins, sweep->bin);
            if (sweep->bin < sweep->lowest_bin)
                break;
            block = main_heap.bins.head[sweep->bin];
        }
        sweep->next = NULL;
        if (block && heap_vet(&main_heap, &block->tag)) {
            sweep->next = block->next;
            return &block->tag;
        }
    }
    return NULL;
}
