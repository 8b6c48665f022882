/*
 * Every constant that is a matter of judgement, with its reason. It depends on nothing, and any
 * folder may read it. "Worth" is the rise in a benchmark's instructions without the mechanism.
 * The simulator uses the second value of each pair, to make rare states common.
 */
#ifndef KMEM_TUNING_H
#define KMEM_TUNING_H

#include "../port/base.h"

#ifndef KMEM_TUNED
#define KMEM_TUNED(usual, tiny) (usual)
#endif

#define TUNED(usual, tiny) ((size_t)KMEM_TUNED(usual, tiny))

/* ---- Steps: how much is done in one hold of the lock, to stay under 20,000 instructions ---- */

#define MERGE_STEP  TUNED(32, 2)   /* merges */
#define LONGEST_RUN TUNED(128, 3)  /* blocks of a list that are joined for one merge */
#define BULK_STEP   TUNED(512, 6)  /* blocks passed by a merge in bulk */
#define RUN_STEPS   TUNED(12, 1)   /* how many of those a merge counts as */
#define SCAN_STEP   TUNED(16, 1)   /* free blocks looked at */
#define WALK_STEP   TUNED(64, 2)   /* blocks passed by a walk that has lost its place */
#define SEND_STEP   TUNED(256, 4)  /* blocks sent to the depot, give or take a chain */
#define DRAIN_STEP  TUNED(3, 1)    /* times that, for a CPU that is asked to empty its lists */
#define LAZY_STEP   TUNED(8192, 3) /* pages of a lazy mapping looked at */

/* ---- Quick lists ---- */

/* A CPU's lists get an eighth of the idle limit, within these bounds. */
#define LEAST_BUDGET TUNED(32 * KIBI, 16 * KIBI)
#define MOST_BUDGET  TUNED(2 * MEBI, 128 * KIBI)
/* In haste they get their whole share of half the limit, up to this. */
#define GENEROUS_BUDGET TUNED(8 * MEBI, 256 * KIBI)
/* An allowance grows by 1/8 of what is live, so that the end of a load is seen, or by this. */
#define LOT_SHARE 8
#define LEAST_LOT TUNED(16 * KIBI, 256)
/* Blocks in a chain. Longer ones have left the processor's caches by the time they are counted. */
#define LONGEST_CHAIN TUNED(32, 3)
/* A lot of large blocks comes from several lists. Emptying one takes the lock 5 times as often. */
#define CHAINS_IN_A_LOT 4
/* Freed page-aligned blocks of up to this many pages wait for the next request of their size. */
#define BARE_CACHE_PAGES 32

/* ---- Merging. A share of n means that 1/n of the heap is cached. ---- */

/* With less than this cached, or this share, the heap grows without merging. Worth 37% cold. */
#define WORTH_MERGING TUNED(32 * KIBI, KIBI)
#define GROWTH_SHARE  128
/*
 * Nor is less merged than this share of the other CPUs' allowances. Without that, 64 CPUs that pass
 * blocks on spend seven times as long under the lock.
 */
#define TRANSIT_SHARE 4
/* Under KMEM_DEBUG, a block that is cut afresh has to be poisoned. Worth 15% there. */
#define DEBUG_WORTH_MERGING TUNED(4 * MEBI, KIBI)
/* Lists below this yield so little that larger ones are merged first, even warm ones. Worth 3%. */
#define SMALL_LISTS 16
/* From this share on, all is merged, in so many steps at most. Worth 0.05 of utilisation. */
#define STALE_SHARE      8
#define MOST_MERGE_STEPS TUNED(1024, 8)
/* From this one on, that is done by address. It is four times as quick after frees at random. */
#define BULK_SHARE 3
/* It takes this much more for each segment, or a heap full of holes would be walked for little. */
#define BULK_PER_SEGMENT TUNED(KIBI, 16)
/* With all but this share cached, the load has ended. Worth 0.06 of steady utilisation. */
#define ENDED_SHARE 32

/* ---- Haste. It makes steady loads of mixed sizes up to ten times as fast. ---- */

/* A stretch is at least this many allocations. The clock is read after every so many misses. */
#define STRETCH      TUNED(8192, 32)
#define REVIEW_EVERY TUNED(32, 1)
/* Merges and splits for 64 allocations. In haste, half as much is much. */
#define MUCH_WORK 40
#define SOME_WORK 2
/* A stretch of much work earns that many points. One of some work on a level load earns these. */
#define LEVEL_POINTS    8
#define POINTS_TO_BEGIN 384
/* From this much on, sizes are rounded. */
#define ROUNDING_WORK 12
/* A load is level while it stays within a quarter of its peak, or in haste a half. */
#define LEVEL_SHARE 4
/* The least slack. The most is a quarter of the idle limit, or four times this. */
#define LEAST_SLACK TUNED(128 * KIBI, 4 * KIBI)
/* It halves after this many allocations, which is long beside the time to build it up again. */
#define CALM_ALLOCATIONS TUNED(1 << 22, 256)

/* ---- Placing blocks ---- */

/* A miss carves this much at once, or 1/256 of the heap if that is less. Worth 15% cold. */
#define MOST_BATCH (4 * KIBI)
/* Past this size a block needs a long hole, and is kept apart from small ones. */
#define LARGE_BLOCK (32 * KIBI)
/* Up to this, or a quarter of RAM, large blocks share the small heap, which is tighter. */
#define MOST_SHARED TUNED(64 * MEBI, 64 * KIBI)
/* From this size on, moving a block's pages costs less than copying its bytes. */
#define LEAST_REMAP TUNED(MEBI, 24 * KIBI)

/* ---- Knowing which headers can be read ---- */

/* The table of chunks covers 8,192 of these. Longer ones more often have a hole, and are no use. */
#define CHUNK_BYTES TUNED(256 * KIBI, 16 * KIBI)
/* Without this, only a large heap uses that table. */
#define PREFERS_CHUNKS TUNED(false, true)

/* ---- Growing ---- */

/* The heap grows by 1/256 of itself, up to this. */
#define MOST_GROWTH MEBI
/* A kernel's page source is asked for 1/32 of the heap, and no less than this. */
#define LEAST_PIECE TUNED(64 * KIBI, 8 * KIBI)
/* Records for kmem_sbrk that need no allocation: at most 32. */
#define STATIC_LEASES TUNED(32, 1)
/* Held back for a hook that allocates, which would otherwise find the heap full. */
#define HOOK_RESERVE (2 * KIBI)

/* ---- Giving back ---- */

/* The idle limit, or a sixteenth of RAM if that is less. */
#define DEFAULT_IDLE_LIMIT (32 * MEBI)
/* While a load collapses, a CPU caches twice this share of it. Each block may pin a page. */
#define PINNING_SHARE 512
/* A free block at the break goes back from this size on, or from a quarter of the idle limit. */
#define LARGE_TOP (2 * MEBI)
/*
 * Bytes to be freed before the next sweep, for each block that the last one looked at in vain. That
 * is a quarter of such a block at most.
 */
#define SWEEP_COST KIBI
/* Idle memory past the limit waits this many allocations for each page: what remapping it costs. */
#define CALLS_PER_IDLE_PAGE ((size_t)32)
/* While it waits, a CPU reports its allocations when it has at least this many. */
#define CALLS_PER_REPORT TUNED(1024, 4)
/* Retired addresses keep their page tables. This many times RAM costs 1/64 of it. */
#define MOST_RETIRED_RAMS 8
/* Unmapped guarded stacks wait for reuse, up to this size each and this much in all. */
#define MOST_KEPT_STACK  (64 * KIBI)
#define MOST_KEPT_STACKS (512 * KIBI)

/* ---- Running out ---- */

/* Tries that a call makes when the shrinkers have no more, but other tasks keep changing things. */
#define PATIENCE 16
/* Turns that it waits for memory in flight: about a tenth of a second. */
#define MOST_WAITING ((size_t)1 << 21)
/* Tries in all, in case a shrinker always claims success. */
#define MOST_ROUNDS 1000000

#endif
