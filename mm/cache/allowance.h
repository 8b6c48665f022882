/*
 * What a CPU may cache. Its lists share one allowance, so a hit keeps one count:
 *
 *   allowance = what the lists hold + room + taken
 *
 * A free spends `room`, and an allocation adds to `taken`. When the room runs out, the CPU
 * *settles*: what was taken becomes room again. Only if that leaves little does it need the lock,
 * to get a larger allowance or to send chains to the depot.
 */
#ifndef KMEM_ALLOWANCE_H
#define KMEM_ALLOWANCE_H

#include "../port/cpus.h"
#include "items.h"

/* An idle CPU that cannot be asked for its blocks pins their pages, so those are rationed too. */
#define RATIONS_PAGES (KMEM_PER_CPU && !KMEM_HAS_INTERRUPT)

/* Each allocation adds this to `taken` besides its units. That makes a clock, at no cost. */
#define ONE_CALL ((size_t)1 << 24)

/* In units and in pages. The first four belong to the CPU, and the rest change under the lock. */
struct OVERLAY allowance {
    int64_t room, page_room;
    size_t taken;
    size_t allocations; /* settled, and not yet read */
    size_t units, pages;
    size_t ration; /* of pages, or 0 if it needs none */
    size_t lot;    /* the least room that is worth settling for, and what is sent at once */
    bool is_full;  /* it may grow no more */
};

/* ---- On its own CPU ---- */

/* A port may give many threads one allowance of nothing, whose room must never rise above 0. */
HOT_INLINE bool allowance_spend(struct allowance *allowance, size_t units, size_t pages)
{
    int64_t left;

    if (RATIONS_PAGES && RARELY(allowance->page_room < (int64_t)pages))
        return false;
    left = RACY_READ(allowance->room) - (int64_t)units;
    RACY_WRITE(allowance->room, left);
    if (RARELY(left < 0)) {
        __asm__("" : : : "memory"); /* or the old value is kept at hand, on every hit */
        RACY_WRITE(allowance->room,
                   RACY_READ(allowance->units) ? RACY_READ(allowance->room) + (int64_t)units : 0);
        return false;
    }
    if (RATIONS_PAGES)
        allowance->page_room -= (int64_t)pages;
    return true;
}

/* `charge` is an item's units, plus ONE_CALL. */
HOT_INLINE void allowance_refund(struct allowance *allowance, size_t charge, size_t pages)
{
    RACY_WRITE(allowance->taken, allowance->taken + charge);
    if (RATIONS_PAGES)
        allowance->page_room += (int64_t)pages;
}

HOT_INLINE bool has_room(const struct allowance *allowance, size_t units, size_t pages)
{
    return RACY_READ(allowance->room) >= (int64_t)units &&
           (!RATIONS_PAGES || allowance->page_room >= (int64_t)pages);
}

INTERNAL void allowance_settle(struct allowance *allowance);
/* How many allocations the lists have served since the last call. */
INTERNAL size_t allowance_read_clock(struct allowance *allowance);

/* ---- And with the lock ---- */

/* Leaves room for `needed` units and two lots, if the budget allows. False if it never could. */
INTERNAL bool allowance_renew(struct allowance *allowance, size_t needed, bool may_strand_pages);
/* Of lists that are empty. What they lost to damage has counted as held until now. */
INTERNAL void allowance_end(struct allowance *allowance);

/* ---- With the lock, on any CPU ---- */

/* Both are modulo 2^64. It leaves the room alone. */
INTERNAL void allowance_change(struct allowance *allowance, size_t units, size_t pages);
/* With `generous`, a CPU may hold much more than it usually needs. */
INTERNAL void allowances_set_budget(size_t idle_limit, bool generous);
/* Call it when the number of CPUs has changed. */
INTERNAL void allowances_share_out(void);

/* For what follows. */
struct allowance_totals {
    size_t granted, rationed; /* units and pages, over all CPUs */
    size_t plenty;   /* bytes for a CPU to hold: half the usual budget, or all of a generous one */
    size_t most_lot; /* or 0 */
    bool are_suspended, are_resting, wants_reports;
};

INTERNAL struct allowance_totals allowances;

/* Only a CPU itself knows how much of its allowance is in use. */
HOT_INLINE size_t allowances_bytes(void)
{
    return allowances.granted * UNIT;
}

/* A CPU takes the lock each time that its lists have gained about this much. 0 is no limit. */
HOT_INLINE void allowances_limit_lot(size_t bytes)
{
    allowances.most_lot = bytes / UNIT;
}

/* While they are suspended none is renewed, so lists that have been emptied stay empty. */
HOT_INLINE void allowances_suspend(bool suspend)
{
    allowances.are_suspended = suspend;
}

/* The same, but only until the next allocation misses. */
HOT_INLINE void allowances_rest(bool rest)
{
    allowances.are_resting = rest;
}

/* Has a CPU that settles take the lock all the same, once it has some allocations to report. */
HOT_INLINE void allowances_ask_for_reports(bool ask)
{
    RACY_WRITE(allowances.wants_reports, ask);
}

/* What the lists hold. Of another CPU that is busy, it is an estimate. */
HOT_INLINE size_t allowance_bytes_held(const struct allowance *allowance)
{
    size_t unused = (size_t)RACY_READ(allowance->room) + RACY_READ(allowance->taken) % ONE_CALL;
    int64_t held = (int64_t)(RACY_READ(allowance->units) - unused);

    return held > 0 ? (size_t)held * UNIT : 0;
}

#endif
