/*
 * kmem is a boundary-tag heap that has a slab allocator's speed.
 *
 * A freed block is not merged. It goes on a list of its size, on this CPU, where the next request
 * finds it. Merging waits until the heap would otherwise grow, and then goes only as far as it
 * must. So a steady workload runs on list pushes and pops, in the footprint of a best-fit heap.
 *
 * One lock guards everything but those hits. It is never held around a hook, a report or a flush,
 * and never for long: work whose size depends on the heap or the request goes in steps. Nothing
 * waits for a call that it may have interrupted.
 *
 * The library is one translation unit. Each folder uses only those listed before it, apart from the
 * few ways back up in port/upcalls.h.
 */
#define KMEM_ONE_UNIT

#include "port/base.c"
#include "port/bits.c"
#include "port/text.c"
#include "port/callout.c"
#include "port/probe.c"
#include "port/trace.c"
#include "port/report.c"
#include "port/retry.c"
#include "port/cpus.c"

#include "frame/busy.c"
#include "frame/tree.c"
#include "frame/frames.c"
#include "frame/loans.c"
#include "frame/runs.c"
#include "frame/notes.c"
#include "frame/holders.c"
#include "frame/ranges.c"

#include "page/entry.c"
#include "page/roots.c"
#include "page/walk.c"
#include "page/pages.c"
#include "page/calls.c"
#include "page/translate.c"

#include "supply/extent.c"
#include "supply/space.c"
#include "supply/flight.c"
#include "supply/pager.c"
#include "supply/source.c"

#include "heap/heap.c"
#include "heap/scan.c"
#include "heap/diagnose.c"
#include "heap/check.c"

#include "cache/items.c"
#include "cache/depot.c"
#include "cache/allowance.c"
#include "cache/lists.c"
#include "cache/caches.c"

#include "policy/readable.c"
#include "policy/segments.c"
#include "policy/damage.c"
#include "policy/request.c"
#include "policy/bare.c"
#include "policy/haste.c"
#include "policy/merge.c"
#include "policy/bulk.c"
#include "policy/alloc.c"
#include "policy/free.c"
#include "policy/resize.c"
#include "policy/roomy.c"
#include "policy/reclaim.c"
#include "policy/retire.c"
#include "policy/release.c"
#include "policy/idle.c"
#include "policy/reserve.c"
#include "policy/growth.c"
#include "policy/remap.c"
#include "policy/mapping.c"
#include "policy/parking.c"
#include "policy/placing.c"
#include "policy/leases.c"

#include "debug/history.c"
#include "debug/inject.c"
#include "debug/index.c"
#include "debug/poison.c"
#include "debug/blocks.c"
#include "debug/groups.c"
#include "debug/ledger.c"
#include "debug/usage.c"
#include "debug/sampler.c"
#include "debug/reach.c"
#include "debug/leaks.c"
#include "debug/sanitizer.c"

#include "api/setup.c"
#include "api/kmalloc.c"
#include "api/memory.c"
#include "api/fault.c"
#include "api/inspect.c"
#include "api/check.c"

#include "extras/arena.c"
#include "extras/dma.c"
#include "extras/instance.c"
#include "extras/limine.c"
#include "extras/multiboot.c"
#include "extras/pool.c"
#include "extras/print.c"
#include "extras/profile.c"
#include "extras/spaces.c"
