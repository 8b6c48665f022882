/* Physical frames, one bit each. All of this is under the lock. */
#ifndef KMEM_FRAMES_H
#define KMEM_FRAMES_H

#include "bittree.h"

struct frame_map {
    struct bittree free;
    uint64_t *owned; /* the frames that may be freed */
    uint64_t *top;   /* no word after this one has a free frame */
    size_t end;      /* frames that the bitmaps cover */
    size_t total, free_count;
    size_t run_rover; /* where the last contiguous run ended */
    uintptr_t direct_map;
    /* The one way back up: asks the heap for memory. Call it without the lock. */
    bool (*reclaim)(size_t bytes, unsigned attempt, uintptr_t site);
};

INTERNAL struct frame_map frames;

/* Makes `frames.top` non-zero, or returns false. */
INTERNAL bool frames_find_top(void);
/* The highest free frame, or the lowest if `limit` rules that one out; else KMEM_NO_FRAME. */
INTERNAL uint64_t frame_take_below(uint64_t limit);

HOT_INLINE uint64_t frame_take(void)
{
    unsigned bit;

    if (RARELY(!frames.free_count) || (RARELY(!*frames.top) && !frames_find_top()))
        return KMEM_NO_FRAME;
    bit = highest_bit(*frames.top);
    *frames.top ^= only_bit(bit);
    frames.free_count--;
    return ((size_t)(frames.top - frames.free.level[0]) * 64 + bit) * KMEM_PAGE;
}

HOT_INLINE void frames_raise_top(uint64_t *word)
{
    if (word > frames.top) {
        if (!*frames.top)
            bittree_forget(&frames.free, (size_t)(frames.top - frames.free.level[0]));
        frames.top = word;
    }
}

HOT_INLINE void frame_give(uint64_t frame)
{
    size_t index = frame / KMEM_PAGE;

    bittree_set_one(&frames.free, index);
    frames.free_count++;
    frames_raise_top(&frames.free.level[0][index / 64]);
}

HOT_INLINE void *frame_address(uint64_t frame)
{
    return (void *)(frames.direct_map + frame);
}

#endif
