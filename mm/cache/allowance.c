#include "allowance.h"
#include "../policy/tuning.h"

/* For a CPU that needs no ration. */
#define ANY_PAGES ((size_t)1 << 32)

INTERNAL_DATA struct allowance_totals allowances;

static struct {
    size_t pot;   /* half of the idle limit: what all CPUs together may hold */
    size_t share; /* of that, for each */
    size_t most;  /* for a CPU, however few there are */
    size_t units; /* the largest allowance */
} budget;

SELDOM void allowances_share_out(void)
{
    size_t cpus = KMEM_PER_CPU ? greater(cpus_count(), 1) : 1;
    size_t parts = RATIONS_PAGES && cpus > 1 ? 2 : 1; /* a ration of pages takes half */

    budget.share = greater(budget.pot / cpus, LEAST_BUDGET) / parts;
    budget.units = lesser(budget.share, greater(budget.most, LEAST_BUDGET)) / UNIT;
}

SELDOM void allowances_set_budget(size_t idle_limit, bool generous)
{
    budget.pot = idle_limit / 2;
    budget.most = generous ? GENEROUS_BUDGET : lesser(idle_limit / 8, MOST_BUDGET);
    RACY_WRITE(allowances.plenty, budget.most >> !generous);
    allowances_share_out();
}

void allowance_settle(struct allowance *allowance)
{
    size_t taken = allowance->taken;

    RACY_WRITE(allowance->taken, 0);
    RACY_WRITE(allowance->room, allowance->room + (int64_t)(taken % ONE_CALL));
    allowance->allocations += taken / ONE_CALL;
}

size_t allowance_read_clock(struct allowance *allowance)
{
    size_t allocations;

    allowance_settle(allowance);
    allocations = allowance->allocations;
    allowance->allocations = 0;
    return allocations;
}

void allowance_change(struct allowance *allowance, size_t units, size_t pages)
{
    ASSERT_LOCKED();
    RACY_WRITE(allowance->units, allowance->units + units);
    allowances.granted += units;
    if (RATIONS_PAGES)
        allowance->pages += pages;
}

static void set_ration(struct allowance *allowance, size_t pages)
{
    allowances.rationed += pages - allowance->ration;
    allowance->ration = pages;
}

/* Returns the pages that it may pin. CPUs that came early may have more than today's share. */
static size_t renew_ration(struct allowance *allowance, bool may_strand_pages)
{
    size_t all = budget.pot / 2 / KMEM_PAGE, left;

    set_ration(allowance, 0);
    if (!may_strand_pages)
        return ANY_PAGES;
    left = all - lesser(all, allowances.rationed);
    set_ration(allowance,
               greater(lesser(budget.share / KMEM_PAGE, left), LEAST_BUDGET / 2 / KMEM_PAGE));
    return allowance->ration;
}

/* It stays close to what is in use, since all of it counts as idle. */
bool allowance_renew(struct allowance *allowance, size_t needed, bool may_strand_pages)
{
    size_t lot = lesser(budget.units / 8 - 1, allowances.most_lot - 1) + 1;
    size_t wanted, units, pages;

    if (needed > budget.units / 2 || allowances.are_suspended || allowances.are_resting)
        return false;
    allowance_settle(allowance);
    wanted = allowance->units - (size_t)allowance->room + needed + 2 * lot;
    units = lesser(wanted, budget.units) - allowance->units;
    pages = RATIONS_PAGES ? renew_ration(allowance, may_strand_pages) - allowance->pages : 0;
    allowance_change(allowance, units, pages);
    RACY_WRITE(allowance->room, allowance->room + (int64_t)units);
    allowance->page_room += (int64_t)pages;
    allowance->lot = lot;
    allowance->is_full = wanted >= budget.units;
    return true;
}

SELDOM void allowance_end(struct allowance *allowance)
{
    allowance_settle(allowance);
    allowance_change(allowance, -allowance->units, -allowance->pages);
    RACY_WRITE(allowance->room, 0);
    allowance->page_room = 0;
    if (RATIONS_PAGES)
        set_ration(allowance, 0);
}
