/* From a firmware memory map to the frame bitmaps, with no memory but what the map describes. */
#include "frames.h"

#define PHYSICAL_END ((uint64_t)1 << 52)

struct frame_span {
    size_t from, to;
};

/* Usable ranges round inward, and the others outward. */
SELDOM static struct frame_span range_frames(const struct kmem_range *range)
{
    uint64_t base = lesser(range->base, PHYSICAL_END);
    uint64_t end = base + lesser(range->length, PHYSICAL_END - base);
    uint64_t inward = range->usable ? KMEM_PAGE - 1 : 0;

    if (base == end)
        return (struct frame_span){0, 0};
    return (struct frame_span){(base + inward) / KMEM_PAGE,
                               (end + KMEM_PAGE - 1 - inward) / KMEM_PAGE};
}

SELDOM static bool frames_are_usable(const struct kmem_range *ranges, size_t count, size_t from,
                                     size_t to)
{
    bool covered = false;

    for (size_t i = 0; i < count; i++) {
        struct frame_span span = range_frames(&ranges[i]);

        if (ranges[i].usable)
            covered |= span.from <= from && to <= span.to;
        else if (span.from < to && from < span.to)
            return false;
    }
    return covered;
}

/*
 * The lowest room from frame `floor` up. Low memory is what a young kernel has mapped. Room can
 * begin only at the floor, where a usable range begins, or where another kind ends.
 */
SELDOM static size_t find_room(const struct kmem_range *ranges, size_t count, size_t floor,
                               size_t length)
{
    size_t best = SIZE_MAX;

    for (size_t i = 0; i < count; i++) {
        struct frame_span span = range_frames(&ranges[i]);
        size_t from = greater(floor, ranges[i].usable ? span.from : span.to);

        if (from < best && frames_are_usable(ranges, count, from, from + length))
            best = from;
    }
    return best;
}

SELDOM static void mark_owned(const struct kmem_range *ranges, size_t count, bool usable)
{
    for (size_t i = 0; i < count; i++) {
        struct frame_span span = range_frames(&ranges[i]);

        if (ranges[i].usable == usable)
            bits_assign(frames.owned, span.from, lesser(span.to, frames.end), usable);
    }
}

SELDOM int kmem_init_frames(const struct kmem_range *ranges, size_t count, uintptr_t direct_map)
{
    size_t end = 0, owned_words, words, length, home;

    if (frames.end)
        return KMEM_ERR_ALREADY;
    if (count > KMEM_MAX_RANGES)
        return KMEM_ERR_TOO_LARGE;
    if (direct_map % KMEM_PAGE)
        return KMEM_ERR_UNALIGNED;
    for (size_t i = 0; i < count; i++) {
        struct frame_span span = range_frames(&ranges[i]);

        if (ranges[i].usable && span.from < span.to)
            end = greater(end, span.to);
    }

    owned_words = (end + 63) / 64;
    words = owned_words + bittree_layout(&frames.free, end, NULL);
    length = ceil_to(words * 8, KMEM_PAGE) / KMEM_PAGE;
    home = find_room(ranges, count, 16 * MEBI / KMEM_PAGE, length);
    if (home == SIZE_MAX)
        home = find_room(ranges, count, MEBI / KMEM_PAGE, length);
    if (home == SIZE_MAX)
        home = find_room(ranges, count, 1, length);
    if (!end || home == SIZE_MAX)
        return KMEM_ERR_TOO_SMALL;

    frames.direct_map = direct_map;
    frames.end = end;
    frames.owned = frame_address(home * KMEM_PAGE);
    fill_bytes(frames.owned, 0, words * 8);
    bittree_layout(&frames.free, end, frames.owned + owned_words);
    mark_owned(ranges, count, true);
    mark_owned(ranges, count, false);
    bits_assign(frames.owned, home, home + length, false);

    for (size_t from, to = 0; (from = bits_find(frames.owned, to, end, true)) < end;) {
        to = bits_find(frames.owned, from, end, false);
        bittree_set(&frames.free, from, to);
        frames.total += to - from;
    }
    frames.free_count = frames.total;
    frames.top = &frames.free.level[0][owned_words - 1];
    return KMEM_OK;
}
