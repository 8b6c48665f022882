/*
 * Under KMEM_DEBUG each block begins with a record:
 *
 *   | header | record | red zone | the user's bytes | red zone |
 *
 * A guarded block has only the record here, and the rest in a mapping of its own. Everything from
 * the first red zone on is poison unless it is the user's, and that too once it is freed.
 */
#ifndef KMEM_RECORD_H
#define KMEM_RECORD_H

#include "../heap/block.h"
#include "../port/trace.h"
#include "../supply/extent.h"

#define POISON_WORD (KMEM_POISON * (uint64_t)0x0101010101010101)
#define RED_ZONE    ((size_t)16) /* at least, on each side */

enum record_state {
    RECORD_LIVE,
    RECORD_CHANGING, /* being freed or resized */
    RECORD_QUARANTINED,
    RECORD_RETIRED /* back in the heap, and good for a report until it is overwritten */
};

struct OVERLAY __attribute__((aligned(KMEM_ALIGN))) record {
    /* List links overlay these three once it is retired. */
    struct record *next;     /* in the quarantine, or on a scan's lists */
    size_t *pool;            /* its pool's count of live objects */
    struct mapping *mapping; /* of a guarded block */

    struct extent bytes; /* the user's; a node when the sanitizer or a scan needs an index */
    uint64_t seal;
    uint64_t serial; /* above each earlier checkpoint, and unique if a trace is being recorded */
    size_t weight;   /* in the quarantine: the bytes of its block and of its mapping */
    uint32_t state;
    bool marked, indexed;
    struct raw_trace allocated, freed;
};

/* From a payload to the user's bytes. */
#define RECORD_SPAN (sizeof(struct record) + RED_ZONE)

HOT_INLINE uint64_t record_seal(const struct record *record)
{
    return (uintptr_t)record + record->bytes.start + record->bytes.end + 0x5365616c;
}

HOT_INLINE size_t record_size(const struct record *record)
{
    return record->bytes.end - record->bytes.start;
}

HOT_INLINE bool record_is_sealed(const struct record *record)
{
    return __atomic_load_n(&record->seal, __ATOMIC_ACQUIRE) == record_seal(record);
}

/* The record of a block whose header is in bounds, or NULL. */
HOT_INLINE struct record *record_in(struct block *block)
{
    struct record *record = block_payload(block);

    return KMEM_DEBUG && block_usable(block) >= sizeof *record && record_is_sealed(record) ? record
                                                                                           : NULL;
}

HOT_INLINE enum record_state record_state(const struct record *record)
{
    return (enum record_state)__atomic_load_n(&record->state, __ATOMIC_ACQUIRE);
}

HOT_INLINE void record_set_state(struct record *record, enum record_state state)
{
    __atomic_store_n(&record->state, state, __ATOMIC_RELEASE);
}

#endif
