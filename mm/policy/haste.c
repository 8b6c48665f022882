/*
 * Merging keeps the heap tight, and pays when the load moves from one phase to the next. But a load
 * that goes round and round, in a heap that is just large enough, would merge and split for ever.
 *
 * So the work is counted against the allocations, in stretches. After enough bad ones in a row the
 * heap is in *haste*: it lets some slack stay cached, and doubles that until the work is little. If
 * there was much, and memory is plentiful, it also rounds sizes up, so that fewer lists serve them
 * all, large and aligned ones too. In time the slack halves again, and haste ends.
 */
#include "haste.h"
#include "idle.h"

INTERNAL_DATA struct haste_mode haste;
INTERNAL_DATA struct stretch stretch;
INTERNAL_DATA struct round this_round;

static struct {
    size_t points;           /* since the last good stretch */
    size_t calm_allocations; /* since the mode was last set */
} streak;

static struct {
    size_t number, allocations;
} lap;

/* Up to this much, a load that ends is taken for a turn of a loop. */
static size_t loop_bytes;

static bool memory_is_plentiful(void)
{
    return held_bytes() < heap_capacity() / 4;
}

static void end_streak(void)
{
    streak.points = stretch.most_live = stretch.least_live_inverted = 0;
}

SELDOM static void set_mode(size_t slack, bool rounds)
{
    rounds = rounds && slack && !KMEM_DEBUG && memory_is_plentiful();
    haste.slack = slack;
    RACY_WRITE(haste.roomy, rounds ? elastic->roomy : NULL);
    if (rounds)
        RACY_WRITE(haste.has_rounded, true);
    idle_note_haste();
    streak.calm_allocations = 0;
    end_streak();
}

SELDOM void haste_end(void)
{
    loop_bytes = 0;
    set_mode(0, false);
}

static bool load_is_level(void)
{
    size_t swing = stretch.most_live - ~stretch.least_live_inverted;

    return swing < stretch.most_live / (haste.slack ? LEVEL_SHARE / 2 : LEVEL_SHARE);
}

/* The milder the fault, the longer it must last. */
static size_t points_for_stretch(size_t work)
{
    if (work >= (haste.slack ? MUCH_WORK / 2 : MUCH_WORK))
        return work;
    return work >= SOME_WORK && load_is_level() ? stretch.allocations / STRETCH * LEVEL_POINTS : 0;
}

static size_t more_slack(void)
{
    size_t first = greater(held_bytes() / 16, LEAST_SLACK);

    return lesser(greater(2 * haste.slack, first), greater(idle_limit() / 4, 4 * LEAST_SLACK));
}

static size_t less_slack(void)
{
    size_t slack = haste.slack >> lesser(streak.calm_allocations / CALM_ALLOCATIONS, 63);

    return slack < LEAST_SLACK ? 0 : slack;
}

static void judge_stretch(void)
{
    size_t work = 64 * stretch.work / stretch.allocations, points = points_for_stretch(work);

    streak.points += points;
    streak.calm_allocations += stretch.allocations;
    stretch.allocations = stretch.work = stretch.bytes = 0;
    if (streak.points >= (haste.slack ? MUCH_WORK / 2 : POINTS_TO_BEGIN))
        set_mode(more_slack(), haste.roomy || work >= ROUNDING_WORK);
    else if (haste.slack && streak.calm_allocations > CALM_ALLOCATIONS)
        set_mode(less_slack(), haste.roomy);
    else if (!points)
        end_streak();
}

size_t haste_read_clock(void)
{
    lock_token token;
    struct cpu_cache *cache = cache_enter(&token);
    size_t allocations = allowance_read_clock(&cache->allowance) + stretch.misses;

    /* A CPU's first report of a lap may be of any age. */
    if (cache->lap == lap.number)
        lap.allocations += allocations;
    cache->lap = lap.number;
    cache_leave(&token);
    stretch.misses = 0;
    stretch.allocations += allocations;
    this_round.allocations += allocations;
    return lap.allocations;
}

void haste_begin_lap(void)
{
    lap.number++;
    lap.allocations = 0;
    haste_read_clock();
}

/* Outside haste, a stretch lasts until the whole heap has been merged over. */
SELDOM void haste_review(void)
{
    ASSERT_LOCKED();
    haste_read_clock();
    if (haste.roomy && !memory_is_plentiful())
        set_mode(haste.slack, false);
    if (stretch.allocations >= STRETCH && (haste.slack || stretch.bytes >= held_or_grown_bytes()))
        judge_stretch();
}

OUT_OF_LINE void haste_count_miss(size_t carved)
{
    this_round.carved += carved;
    if ((RARELY(++stretch.misses >= REVIEW_EVERY) || RARELY(haste.roomy)) && elastic)
        elastic->review_haste();
}

/* The first turn of a loop shows by having reused nothing. */
SELDOM bool haste_is_in_loop(size_t cached)
{
    if (cached <= loop_bytes)
        return true;
    haste_read_clock();
    if (this_round.carved > this_round.allocations - this_round.allocations / 16)
        loop_bytes = lesser(2 * cached, GENEROUS_BUDGET);
    this_round.carved = this_round.allocations = 0;
    return cached <= loop_bytes;
}
