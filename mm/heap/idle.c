#include "idle.h"
#include "diagnose.h"
#include "sweep.h"

#define DEFAULT_LIMIT (32 * MEBI)
#define SWEEP_COST    32      /* bytes of debt for each block that a sweep visits in vain */
#define MAX_ATTEMPTS  1000000 /* in case a shrinker always claims success */

INTERNAL_DATA struct idle_policy idle;

static struct kmem_shrinker *shrinkers;

SELDOM void idle_configure(void)
{
    size_t usual = lesser(DEFAULT_LIMIT, space_capacity() / 16);

    idle.limit = idle.chosen_limit ? idle.chosen_limit : usual;
    idle.returned = idle.grace = idle.sweep_debt = 0;
    quick_set_budget(idle.limit / 8);
}

/* Counts the lists as full, since only their own CPUs know better. */
static size_t idle_bytes(void)
{
    return main_heap.free_units * UNIT + depot.bytes + quick.granted;
}

/* Regions cannot go back. The margin is for what the lists take in before the next miss. */
static size_t idle_threshold(void)
{
    return idle.limit - idle.limit / 16 + idle.grace + space.region_bytes;
}

static bool is_large_top(const struct block *block)
{
    return block_bytes(block) > lesser(idle.limit / 4, 2 * MEBI) + idle.grace &&
           (uintptr_t)block_right(block) + HEADER == space_top();
}

/*
 * A heap that is mostly idle may be pinned by a few cached blocks, so it keeps none in the depot.
 * In a busy one they will soon be used.
 */
static size_t depot_allowance(void)
{
    return idle_bytes() > segments.backed / 2 ? 0 : idle.limit / 2 + idle.grace;
}

/*
 * A heap that has just enough memory for a steady load merges the same bytes over and over. Once it
 * has merged its own size and hardly grown, it gets slack: in all, a quarter and 1 MiB.
 */
bool idle_prefers_growth(void)
{
    if (depot.merged > held_bytes() &&
        idle.slack < held_bytes() / 5 + lesser(idle.limit / 16, MEBI)) {
        idle.slack_due = held_bytes() / 8;
        idle.slack += idle.slack_due;
        depot.merged = 0;
    }
    return idle.slack_due;
}

void idle_note_growth(size_t bytes)
{
    depot.merged -= lesser(depot.merged, 16 * bytes);
    idle.slack_due -= lesser(idle.slack_due, bytes);
    bytes = lesser(bytes, idle.returned);
    idle.returned -= bytes;
    idle.grace += bytes;
}

/* There is no clock, so grace is spent by the traffic that goes by without needing it. */
static void age_grace(size_t bytes)
{
    idle.stale = idle_bytes() < bytes + idle.grace / 2 + idle.limit ? 0 : idle.stale + bytes;
    if (idle.stale / 4 > idle.grace + idle.limit) {
        idle.stale = 0;
        idle.grace /= 2;
    }
}

static bool shedding_is_due(size_t bytes, const struct block *merged)
{
    if (!KMEM_CAN_FLUSH)
        return depot_is_full();
    if (idle.grace)
        age_grace(bytes);
    idle.sweep_debt -= lesser(bytes, idle.sweep_debt);
    if (depot_is_full() || idle.chores || (merged && is_large_top(merged)))
        return true;
    return idle_bytes() > idle_threshold() && (!idle.sweep_debt || depot.bytes > depot_allowance());
}

static void chore_add(struct chore *chore)
{
    if (!chore->queued) {
        chore->queued = true;
        chore->next = idle.chores;
        idle.chores = chore;
    }
}

OUT_OF_LINE void chore_run(struct chore *chore, lock_token *token)
{
    if (!chore->queued && !chore->run(chore, token))
        chore_add(chore);
}

static void run_chores(lock_token *token)
{
    for (struct chore *chore; (chore = idle.chores); lock_breathe(token)) {
        idle.chores = chore->next;
        chore->queued = false;
        if (!chore->run(chore, token)) {
            chore_add(chore);
            break;
        }
    }
}

/* Returns the bytes that went back. */
OUT_OF_LINE static size_t give_back(struct block *block, lock_token *token)
{
    struct page_range pages = segment_spare_pages(block, false);
    struct claim claim;
    bool unmapped;

    if (pages.start == pages.end)
        return 0;
    segment_cut(heap_take(&main_heap, block, 0, block->units, BLOCK_OWN), pages);
    claim_begin(&claim, pages.start, pages.end);
    unmapped = space_unmap(pages.start, pages.end - pages.start, token);
    claim_end(&claim);
    if (!unmapped)
        segment_add(pages.start, pages.end);
    lock_breathe(token);
    return unmapped ? pages.end - pages.start : 0;
}

/* Gives back the largest free blocks' pages, until at most `target` bytes are idle. */
OUT_OF_LINE static size_t give_back_down_to(size_t target, lock_token *token)
{
    struct sweep sweep = sweep_begin((KMEM_PAGE - SEGMENT_OVERHEAD) / UNIT);
    size_t total = 0, in_vain = 0;

    for (struct block *block; idle_bytes() > target && (block = sweep_next(&sweep, token));) {
        size_t bytes = give_back(block, token);

        total += bytes;
        in_vain += !bytes;
    }
    idle.sweep_debt = in_vain * SWEEP_COST;
    return total;
}

static size_t lower_the_break(lock_token *token)
{
    const struct extent *segment = space.low ? segment_at(space_top() - 1) : NULL;
    struct block *top = segment ? heap_free_left(&main_heap, segment_blocks(segment).fence) : NULL;

    return top && is_large_top(top) ? give_back(top, token) : 0;
}

OUT_OF_LINE static void idle_shed(uintptr_t site)
{
    bool may_unmap = may_flush();
    lock_token token = KMEM_LOCK();
    size_t returned = 0;

    merge_depot(SIZE_MAX, &token);
    if (may_unmap) {
        run_chores(&token);
        if (idle_bytes() > idle_threshold()) {
            merge_depot(depot_allowance(), &token);
            if (!idle.sweep_debt)
                returned = give_back_down_to(idle_threshold() - idle.limit / 2, &token);
        }
        returned += lower_the_break(&token);
        idle.returned += returned;
    }
    unlock_and_report(token, site);
}

OUT_OF_LINE void unlock_after_free(size_t bytes, const struct block *merged, lock_token token,
                                   uintptr_t site)
{
    bool due = shedding_is_due(bytes, merged);

    unlock_and_report(token, site);
    if (RARELY(due))
        idle_shed(site);
}

OUT_OF_LINE static size_t trim(uintptr_t site)
{
    bool may_unmap = may_flush();
    size_t bytes = 0, mapped;
    lock_token token;

    if (KMEM_DEBUG && RACY_READ(idle.flush_quarantine))
        idle.flush_quarantine(site);
    token = KMEM_LOCK();
    mapped = space.mapped;
    if (may_unmap)
        run_chores(&token);
    merge_all(&token);
    if (may_unmap)
        bytes = mapped - lesser(mapped, space.mapped) + give_back_down_to(0, &token);
    idle.returned = idle.grace = depot.merged = idle.slack = idle.slack_due = 0;
    unlock_and_report(token, site);
    return bytes;
}

size_t kmem_trim(void)
{
    return trim(CALL_SITE);
}

SELDOM void kmem_set_idle_limit(size_t bytes)
{
    lock_token token = KMEM_LOCK();

    idle.chosen_limit = lesser(bytes, SIZE_MAX / 8);
    idle_configure();
    KMEM_UNLOCK(token);
    idle_shed(CALL_SITE);
}

/* One that is running stays on the list, and is not entered again by its own allocations. */
static bool run_shrinkers(size_t bytes)
{
    lock_token token = KMEM_LOCK();
    bool freed = false;

    for (struct kmem_shrinker *each = shrinkers; each && !freed; each = each->next) {
        if (each->running)
            continue;
        each->running = true;
        KMEM_UNLOCK(token);
        freed = each->shrink(each, bytes);
        token = KMEM_LOCK();
        each->running = false;
    }
    KMEM_UNLOCK(token);
    return freed;
}

SELDOM bool reclaim(size_t bytes, unsigned attempt, uintptr_t site)
{
    /* Other CPUs may always have freed something more, so trimming alone earns few repeats. */
    if (attempt < 3 && (trim(site) || !attempt))
        return true;
    if (attempt >= MAX_ATTEMPTS || !run_shrinkers(bytes))
        return false;
    trim(site);
    return true;
}

static struct kmem_shrinker **shrinker_link(const struct kmem_shrinker *shrinker)
{
    struct kmem_shrinker **link = &shrinkers;

    while (*link && *link != shrinker)
        link = &(*link)->next;
    return link;
}

SELDOM int kmem_add_shrinker(struct kmem_shrinker *shrinker)
{
    lock_token token = KMEM_LOCK();
    struct kmem_shrinker **link = shrinker_link(shrinker);
    int error = *link ? KMEM_ERR_ALREADY : shrinker->shrink ? KMEM_OK : KMEM_ERR_MISSING_HOOK;

    if (!error) {
        shrinker->next = NULL;
        shrinker->running = false;
        *link = shrinker;
    }
    KMEM_UNLOCK(token);
    return error;
}

SELDOM int kmem_remove_shrinker(struct kmem_shrinker *shrinker)
{
    lock_token token = KMEM_LOCK();
    struct kmem_shrinker **link = shrinker_link(shrinker);
    int error = !*link ? KMEM_ERR_NOT_READY : shrinker->running ? KMEM_ERR_BUSY : KMEM_OK;

    if (!error)
        *link = shrinker->next;
    KMEM_UNLOCK(token);
    return error;
}
