/*
 * Conservative marking, with work lists threaded through the records and tallies. kmem_collect
 * frees what is left unmarked, so each doubt is settled in favour of keeping.
 */
#include "reach.h"
#include "../frame/frames.h"
#include "debug.h"
#include "ledger.h"

/* Any call may use this much, so below the scan's frame it is stack, and not some variable. */
#define SURE_STACK KIBI

struct root {
    struct page_range range;
    bool is_stack;
};

struct marking {
    struct page_range dead_stack;
    struct record *records;
    struct tally *tallies;
};

static struct root roots[KMEM_DEBUG ? KMEM_MAX_ROOTS : 1];

/* Changes the slot that starts at `start`. */
static bool replace_root(uintptr_t start, const void *base, size_t len, bool is_stack)
{
    size_t i = 0;

    take_lock();
    while (i < LENGTH_OF(roots) && roots[i].range.start != start)
        i++;
    if (i < LENGTH_OF(roots)) {
        roots[i].range.start = (uintptr_t)base;
        roots[i].range.end = (uintptr_t)base + len;
        roots[i].is_stack = is_stack;
    }
    drop_lock();
    return i < LENGTH_OF(roots);
}

static int add_root(const void *base, size_t len, bool is_stack)
{
    if (!KMEM_DEBUG)
        return KMEM_ERR_NEEDS_DEBUG;
    if (!base || (uintptr_t)base + len < len)
        return KMEM_ERR_BAD_ADDRESS;
    return replace_root(0, base, len, is_stack) ? KMEM_OK : KMEM_ERR_TOO_LARGE;
}

int kmem_add_root(const void *base, size_t len)
{
    return add_root(base, len, false);
}

int kmem_add_stack(const void *base, size_t len)
{
    return add_root(base, len, true);
}

int kmem_remove_root(const void *base)
{
    if (!KMEM_DEBUG)
        return KMEM_ERR_NEEDS_DEBUG;
    return base && replace_root((uintptr_t)base, NULL, 0, false) ? KMEM_OK : KMEM_ERR_BAD_ADDRESS;
}

bool has_roots(void)
{
    for (size_t i = 0; i < LENGTH_OF(roots); i++)
        if (roots[i].range.start)
            return true;
    return false;
}

/* ---- What a word keeps: what it points into, or just past, as at the top of a stack ---- */

static void mark_block(struct marking *marking, uintptr_t word)
{
    struct extent *node = extent_from(live_index.tree, word - 1);
    struct record *record = node && node->start <= word ? record_of_node(node) : NULL;

    if (record && !record->marked) {
        record->marked = true;
        record->next = marking->records;
        marking->records = record;
    }
}

/* Mappings and buffers may touch, so a word may keep two. */
static void mark_tallies(struct marking *marking, uintptr_t word, bool only_dma)
{
    for (struct tally *tally = ledger_from(USAGE_MAPPING, word - 1);
         tally && tally->range.start <= word;
         tally = ledger_from(USAGE_MAPPING, tally->range.end)) {
        if (!tally->marked && (!only_dma || tally->kind == USAGE_DMA)) {
            tally->marked = true;
            tally->next = marking->tallies;
            marking->tallies = tally;
        }
    }
}

static void mark_word(struct marking *marking, uintptr_t word)
{
    mark_block(marking, word);
    mark_tallies(marking, word, false);
    mark_tallies(marking, (uintptr_t)frame_address(word), true); /* a descriptor's address */
}

/* ---- Which words count ---- */

#define LIES_IN(address, object) ((address) - (uintptr_t)&(object) < sizeof(object))

/* A kernel's bss takes in kmem's, where these hold heap addresses that keep nothing. */
static bool is_own_table(uintptr_t address)
{
    return LIES_IN(address, known_groups) || LIES_IN(address, chain_depot) ||
           LIES_IN(address, space) || LIES_IN(address, hit_bounds) ||
           LIES_IN(address, *ledger_room());
}

/* A root may hold a host sanitizer's red zones. */
__attribute__((no_sanitize_address)) static void mark_words(struct marking *marking, uintptr_t from,
                                                            uintptr_t to)
{
    for (from = ceil_to(from, 8); from + 8 <= to; from += 8) {
        uintptr_t word = *(const any_word *)from;

        if (word && word != POISON_WORD && !is_own_table(from) &&
            from - marking->dead_stack.start >= range_length(marking->dead_stack))
            mark_word(marking, word);
    }
}

/* Not a device's pages, or those that are not there. A guarded block counts once it is reached. */
static void mark_mapping(struct marking *marking, const struct mapping *mapping, uintptr_t from,
                         uintptr_t to)
{
    if (mapping->dead || mapping->owner ||
        (mapping->flags & (KMEM_UNCACHED | KMEM_WRITE_COMBINING)))
        return;
    for (size_t page = 0; page < mapping->len / KMEM_PAGE; page++) {
        uintptr_t start = mapping->start + page * KMEM_PAGE;

        if (!(mapping->flags & KMEM_LAZY) || (mapping->lazy_bits[page / 64] & only_bit(page)))
            mark_words(marking, greater(from, start), lesser(to, start + KMEM_PAGE));
    }
}

/* The heap may lie inside a root, and is no part of it. */
static void mark_around_heap(struct marking *marking, uintptr_t from, uintptr_t to)
{
    for (const struct extent *extent;
         from < to && (extent = space_from(from)) && extent->start < to; from = extent->end) {
        mark_words(marking, from, extent->start);
        if (extent->kind == EXTENT_MAPPING)
            mark_mapping(marking, (const struct mapping *)extent, from, to);
        else if (extent->kind == EXTENT_BARE || extent->kind == EXTENT_LEASE)
            mark_words(marking, greater(from, extent->start), lesser(to, extent->end));
    }
    mark_words(marking, from, to);
}

/* One that lies inside a block or a mapping, as a task's stack may, keeps that. */
static void mark_root(struct marking *marking, uintptr_t from, uintptr_t to)
{
    struct extent *block = extent_at(live_index.tree, from);

    if (block && to <= block->end + RED_ZONE)
        mark_block(marking, from);
    mark_tallies(marking, from + 1, false);
    mark_around_heap(marking, from, to);
}

static void follow_marks(struct marking *marking)
{
    while (marking->records || marking->tallies) {
        struct record *record = marking->records;
        struct tally *tally = marking->tallies;

        if (record) {
            marking->records = record->next;
            mark_words(marking, record->bytes.start, record->bytes.end);
        } else {
            marking->tallies = tally->next;
            mark_around_heap(marking, tally->range.start, tally->range.end);
        }
    }
}

static uintptr_t stack_bottom(uintptr_t frame)
{
    for (size_t i = 0; i < LENGTH_OF(roots); i++)
        if (roots[i].is_stack && frame - roots[i].range.start < range_length(roots[i].range))
            return roots[i].range.start;
    return frame - SURE_STACK;
}

OUT_OF_LINE void mark_reachable(void)
{
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    struct marking marking;

    fill_bytes(&marking, 0, sizeof marking);
    marking.dead_stack.start = stack_bottom(frame);
    marking.dead_stack.end = frame;
    index_build();
    mark_word(&marking, frame);
    for (size_t i = 0; i < LENGTH_OF(roots); i++)
        if (range_length(roots[i].range))
            mark_root(&marking, roots[i].range.start, roots[i].range.end);
    follow_marks(&marking);
}
