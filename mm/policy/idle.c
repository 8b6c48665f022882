/*
 * Idle memory is what is backed and not live. A free that takes it past the limit sheds the excess.
 *
 * A load that swings by more than the limit would then map and unmap on every turn. So what went
 * back unasked and was needed again becomes *grace*, which may stay, up to a quarter of RAM.
 *
 * Grace must run out, and lists may pin pages. So while memory is past the limit, a *timer* runs on
 * the count of allocations, and CPUs that make only hits report theirs now and then. If it runs
 * down with the memory still unused, everything is merged and the excess goes back.
 */
#include "idle.h"
#include "../supply/pager.h"
#include "damage.h"
#include "haste.h"
#include "release.h"

static struct {
    size_t limit, chosen_limit;
    size_t returned; /* unasked, and not yet needed again */
    size_t grace;
    size_t sweep_debt;              /* bytes to be freed before another sweep is worth its cost */
    size_t busiest;                 /* the most that was live since the timer last ran down */
    size_t deadline, idle_at_start; /* the timer */
    bool overdue;                   /* something should have gone back, and could not */
    struct holder *holders;
} idling;

void idle_note_haste(void)
{
    allowances_set_budget(idling.limit, haste.slack);
    haste_set_gate();
}

SELDOM void idle_configure(void)
{
    size_t usual = lesser(DEFAULT_IDLE_LIMIT, heap_capacity() / 16);

    idling.limit = idling.chosen_limit ? idling.chosen_limit : usual;
    idling.returned = idling.grace = idling.sweep_debt = 0;
    idling.busiest = heap_totals.backed;
    allowances_ask_for_reports(idling.overdue);
    idle_note_haste();
}

SELDOM void idle_choose_limit(size_t bytes)
{
    idling.chosen_limit = lesser(bytes, NO_SIZE / 8);
    idle_configure();
}

size_t idle_limit(void)
{
    return idling.limit;
}

/* Counts the lists as full, since only their own CPUs know better. */
static size_t cached_bytes(void)
{
    return shared_cached_bytes() + allowances_bytes();
}

static size_t idle_bytes(void)
{
    return free_bytes() + cached_bytes();
}

static size_t live_bytes(void)
{
    return heap_totals.backed - lesser(heap_totals.backed, idle_bytes());
}

/* Regions cannot go back. The margin is for what the lists take in before the next miss. */
static size_t idle_threshold(void)
{
    return idling.limit - idling.limit / 16 + heap_totals.region_bytes;
}

static bool timer_is_running(void)
{
    return allowances.wants_reports;
}

static void start_timer(void)
{
    idling.idle_at_start = idle_bytes();
    idling.deadline = idling.idle_at_start / KMEM_PAGE * CALLS_PER_IDLE_PAGE;
    haste_begin_lap();
    allowances_ask_for_reports(true);
}

void idle_put_off(void)
{
    idling.overdue = true;
    if (!timer_is_running())
        start_timer();
}

void idle_note_holder(struct holder *holder, bool overdue)
{
    if (!holder->listed) {
        holder->listed = true;
        holder->next = idling.holders;
        idling.holders = holder;
    }
    if (overdue)
        idle_put_off();
}

static size_t release_holders(void)
{
    size_t bytes = 0;

    for (const struct holder *holder = idling.holders; holder; holder = holder->next)
        bytes += holder->release();
    return bytes;
}

/* Gives back free pages until at most `target` bytes are idle. Returns how many went. */
OUT_OF_LINE static size_t sweep_down_to(size_t target, unsigned rights)
{
    struct sweep_result result;

    fill_bytes(&result, 0, sizeof result);
    release_down_to(target - lesser(target, cached_bytes()), rights, &result);
    idling.sweep_debt = result.in_vain * SWEEP_COST;
    if (result.refused)
        idle_put_off();
    return result.bytes;
}

/* ---- Growth ---- */

/* Grace is for loops that reuse it. If the heap must grow all the same, it pays with that. */
void idle_before_growth(size_t bytes)
{
    unsigned rights;

    if (idling.grace && !idling.sweep_debt && idle_bytes() > idle_threshold() &&
        (rights = release_rights()))
        sweep_down_to(idle_bytes() - lesser(idle_bytes(), bytes), rights);
}

void idle_after_growth(size_t bytes)
{
    idling.busiest = greater(idling.busiest, live_bytes() + bytes);
    bytes = lesser(bytes, idling.returned);
    idling.returned -= bytes;
    idling.grace = lesser(idling.grace + bytes, elastic->capacity() / 4);
}

/* ---- Frees ---- */

static bool is_large_top(const struct block *block)
{
    return block && (uintptr_t)block_right(block) + HEADER == space_top() &&
           block_bytes(block) > lesser(idling.limit / 4, LARGE_TOP) + idling.grace;
}

static size_t lower_the_break(unsigned rights)
{
    const struct extent *segment = window_size() ? segment_at(space_top() - 1) : NULL;
    struct block *top =
        segment ? heap_left_if_free(heap_of(segment->zone), segment_row(segment).fence) : NULL;
    struct sweep_result result;

    fill_bytes(&result, 0, sizeof result);
    if (is_large_top(top))
        release_block(top, rights, &result);
    return result.bytes;
}

/* Then a few cached blocks may pin it all. In a busy heap they will soon be used. */
static bool is_mostly_idle(void)
{
    return idle_bytes() > heap_totals.backed / 2;
}

static size_t depot_allowance(void)
{
    return is_mostly_idle() ? 0 : idling.limit / 2 + idling.grace;
}

/* A busy heap may be past the limit for good, in pieces too small to go back. It is left alone. */
static bool load_has_fallen(void)
{
    return live_bytes() + lesser(idling.busiest / 8, idling.limit / 2) < idling.busiest;
}

static bool has_excess(void)
{
    return idle_bytes() > idle_threshold() + idling.grace;
}

static bool is_collapsing(void)
{
    return has_excess() && is_mostly_idle() && load_has_fallen();
}

OUT_OF_LINE static void shed(void)
{
    unsigned rights = release_rights();
    size_t bytes = 0;

    if (!rights) {
        idle_put_off();
        return;
    }
    if (idling.overdue) {
        idling.overdue = false;
        release_holders();
    }
    if (has_excess())
        merge_shared(depot_allowance());
    if (is_collapsing())
        merge_all();
    if (has_excess() && !idling.sweep_debt)
        bytes = sweep_down_to(idle_threshold() + idling.grace - idling.limit / 2, rights);
    bytes += lower_the_break(rights);
    idling.returned += bytes;
}

static void run_down(unsigned rights)
{
    size_t bytes;

    allowances_ask_for_reports(idling.overdue);
    idling.grace = 0;
    haste_end();
    lists_drain_others();
    merge_all();
    idling.busiest = live_bytes();
    bytes = sweep_down_to(idle_threshold() - idling.limit / 2, rights);
    idling.returned += bytes;
}

/* Either the memory is being used, or more has come that has not had its time. */
static bool idle_has_changed(void)
{
    size_t margin = idling.idle_at_start / 16;

    return idle_bytes() - (idling.idle_at_start - margin) > 2 * margin;
}

/* The free that came here counts too, since not every allocation is counted. */
OUT_OF_LINE static void tick(void)
{
    size_t now = haste_read_clock();
    unsigned rights;

    if (idle_bytes() <= idle_threshold())
        allowances_ask_for_reports(idling.overdue);
    else if (idle_has_changed())
        start_timer();
    else if (now < idling.deadline)
        idling.deadline--;
    else if ((rights = release_rights()))
        run_down(rights);
}

/* Returns whether to shed. It is out of line to keep its frame from under an unmapping. */
OUT_OF_LINE static bool count_freed(size_t bytes, const struct block *merged)
{
    bool due = idling.overdue || is_large_top(merged);

    if (!merged)
        merge_if_load_has_ended();
    idling.sweep_debt -= lesser(bytes, idling.sweep_debt);
    if (RARELY(idle_bytes() > idle_threshold()) && growth_is_reversible()) {
        idling.busiest = greater(idling.busiest, live_bytes() + bytes);
        if (!timer_is_running() && (idling.grace || load_has_fallen()))
            start_timer();
        due |= has_excess() && (!idling.sweep_debt || shared_cached_bytes() > depot_allowance());
        if (!merged && is_collapsing()) {
            allowances_limit_lot(idling.limit / PINNING_SHARE + UNIT);
            due = true;
        }
    }
    return due;
}

void idle_after_free(size_t bytes, const struct block *merged)
{
    if (RARELY(count_freed(bytes, merged)) && growth_is_reversible())
        shed();
    if (RARELY(timer_is_running()))
        tick();
}

size_t idle_give_back_all(void)
{
    unsigned rights = release_rights();
    size_t bytes;

    haste_end();
    if (!rights)
        return 0;
    idling.overdue = false;
    bytes = release_holders();
    if (rights & RELEASE_WINDOW)
        pager_tidy();
    idling.returned = idling.grace = 0;
    return bytes + sweep_down_to(0, rights);
}
