/* Taking and freeing frames, one at a time or in runs. */
#include "frames.h"
#include "../port/report.h"

#define RUN_STEP      ((size_t)16384)         /* frames examined in one hold of the lock */
#define ISA_DMA_LIMIT (16 * MEBI / KMEM_PAGE) /* runs come from below here last */

static bool reclaim_nothing(size_t bytes, unsigned attempt, uintptr_t site)
{
    (void)bytes, (void)attempt, (void)site;
    return false;
}

INTERNAL_DATA struct frame_map frames = {.reclaim = reclaim_nothing};

OUT_OF_LINE bool frames_find_top(void)
{
    size_t word = bittree_last_word(&frames.free);

    if (word == BITTREE_NONE)
        return false;
    frames.top = &frames.free.level[0][word];
    return true;
}

/* The first free frame from `index` on, or `frames.end`. */
OUT_OF_LINE static size_t next_free_frame(size_t index)
{
    while (index < frames.end) {
        size_t word = bittree_next_word(&frames.free, index / 64);

        if (word == BITTREE_NONE)
            break;
        index = bits_find(frames.free.level[0], greater(index, word * 64), word * 64 + 64, true);
        if (index < word * 64 + 64)
            return index;
    }
    return frames.end;
}

OUT_OF_LINE static void run_take(size_t from, size_t to)
{
    bits_assign(frames.free.level[0], from, to, false);
    for (size_t word = from / 64; word <= (to - 1) / 64; word++)
        bittree_forget(&frames.free, word);
    frames.free_count -= to - from;
}

OUT_OF_LINE static void run_give(size_t from, size_t to, lock_token *token)
{
    for (size_t stop; from < to; from = stop, lock_breathe(token)) {
        stop = lesser(to, from + RUN_STEP);
        bittree_set(&frames.free, from, stop);
        frames.free_count += stop - from;
        frames_raise_top(&frames.free.level[0][(stop - 1) / 64]);
    }
}

OUT_OF_LINE uint64_t frame_take_below(uint64_t limit)
{
    size_t index;

    if (limit / KMEM_PAGE >= frames.end)
        return frame_take();
    index = next_free_frame(MEBI / KMEM_PAGE);
    if (index >= limit / KMEM_PAGE)
        return KMEM_NO_FRAME;
    run_take(index, index + 1);
    return index * KMEM_PAGE;
}

/* bits_find, in steps. */
OUT_OF_LINE static size_t run_scan(const uint64_t *words, size_t from, size_t to, bool value,
                                   lock_token *token)
{
    for (;; lock_breathe(token)) {
        size_t stop = lesser(to, from + RUN_STEP);

        from = bits_find(words, from, stop, value);
        if (from < stop || stop == to)
            return from;
    }
}

/* Returns `to` if it took the run, or else a frame in it that is not free. */
static size_t run_claim(size_t from, size_t to, lock_token *token)
{
    size_t obstacle = run_scan(frames.free.level[0], from, to, false, token);

    /* Another CPU may take a frame between steps, so each step looks again. */
    for (size_t at = from; obstacle == to && at < to; lock_breathe(token)) {
        size_t stop = lesser(to, at + RUN_STEP);
        size_t taken = bits_find(frames.free.level[0], at, stop, false);

        if (taken < stop) {
            run_give(from, at, token);
            return taken;
        }
        run_take(at, stop);
        at = stop;
    }
    return obstacle;
}

/* Takes the first run that starts in [from, before) and ends by `limit`. */
OUT_OF_LINE static uint64_t run_search(size_t from, size_t before, size_t limit, size_t count,
                                       size_t align, lock_token *token)
{
    for (;; lock_breathe(token)) {
        size_t first = ceil_to(next_free_frame(from), align);

        if (first >= before || first + count > limit)
            return KMEM_NO_FRAME;
        from = run_claim(first, first + count, token);
        if (from == first + count)
            return first * KMEM_PAGE;
    }
}

/* The rover keeps a search from passing the same fragments again and again. */
static uint64_t run_alloc(size_t count, size_t align, size_t limit)
{
    lock_token token = KMEM_LOCK();
    size_t rover = greater(frames.run_rover, ISA_DMA_LIMIT);
    uint64_t run = run_search(rover, limit, limit, count, align, &token);

    if (run == KMEM_NO_FRAME)
        run = run_search(ISA_DMA_LIMIT, rover, limit, count, align, &token);
    if (run == KMEM_NO_FRAME)
        run = run_search(MEBI / KMEM_PAGE, ISA_DMA_LIMIT, limit, count, align, &token);
    if (run == KMEM_NO_FRAME)
        run = run_search(0, MEBI / KMEM_PAGE, limit, count, align, &token);
    if (run != KMEM_NO_FRAME)
        frames.run_rover = run / KMEM_PAGE + count;
    KMEM_UNLOCK(token);
    return run;
}

OUT_OF_LINE static uint64_t frames_alloc_or_reclaim(size_t count, uint64_t align, uint64_t limit,
                                                    uintptr_t site)
{
    if (!count || count > frames.total || (align && !one_bit_set(align)))
        return KMEM_NO_FRAME;
    for (unsigned attempt = 0;; attempt++) {
        uint64_t run =
            run_alloc(count, greater(align / KMEM_PAGE, 1), lesser(limit / KMEM_PAGE, frames.end));

        if (run != KMEM_NO_FRAME || !frames.reclaim(count * KMEM_PAGE, attempt, site))
            return run;
    }
}

uint64_t kmem_frames_alloc(size_t count, uint64_t align, uint64_t limit)
{
    return frames_alloc_or_reclaim(count, align, limit, CALL_SITE);
}

OUT_OF_LINE static uint64_t frame_alloc_slowly(lock_token token, uintptr_t site)
{
    uint64_t frame = frame_take();

    KMEM_UNLOCK(token);
    return frame != KMEM_NO_FRAME ? frame : frames_alloc_or_reclaim(1, 0, KMEM_NO_LIMIT, site);
}

uint64_t kmem_frame_alloc(void)
{
    lock_token token = KMEM_LOCK();
    uint64_t frame;

    if (RARELY(!frames.free_count) || RARELY(!*frames.top))
        return frame_alloc_slowly(token, CALL_SITE);
    frame = frame_take();
    KMEM_UNLOCK(token);
    return frame;
}

OUT_OF_LINE static void frames_free_or_report(uint64_t first, size_t count, uintptr_t site)
{
    size_t from = first / KMEM_PAGE, to = from + count, foreign, twice;
    lock_token token;

    if (first % KMEM_PAGE || from >= frames.end || count > frames.end - from) {
        report_address(KMEM_INVALID_FREE, first, "not a frame", site);
        return;
    }
    token = KMEM_LOCK();
    foreign = run_scan(frames.owned, from, to, false, &token);
    twice = run_scan(frames.free.level[0], from, to, true, &token);
    if (foreign == to && twice == to)
        run_give(from, to, &token);
    KMEM_UNLOCK(token);
    if (foreign < to)
        report_address(KMEM_INVALID_FREE, foreign * KMEM_PAGE, "the frame is reserved", site);
    else if (twice < to)
        report_address(KMEM_DOUBLE_FREE, twice * KMEM_PAGE, "the frame is already free", site);
}

void kmem_frames_free(uint64_t first, size_t count)
{
    frames_free_or_report(first, count, CALL_SITE);
}

void kmem_frame_free(uint64_t frame)
{
    size_t index = frame / KMEM_PAGE;

    if (USUALLY(frame % KMEM_PAGE == 0 && index < frames.end)) {
        lock_token token = KMEM_LOCK();

        if (USUALLY((frames.owned[index / 64] & ~frames.free.level[0][index / 64]) >> (index % 64) &
                    1)) {
            frame_give(frame);
            KMEM_UNLOCK(token);
            return;
        }
        KMEM_UNLOCK(token);
    }
    frames_free_or_report(frame, 1, CALL_SITE);
}

struct kmem_frame_stats kmem_frame_stats(void)
{
    lock_token token = KMEM_LOCK();
    size_t free_count = frames.free_count;

    KMEM_UNLOCK(token);
    return (struct kmem_frame_stats){frames.total, free_count, frames.end * KMEM_PAGE};
}
