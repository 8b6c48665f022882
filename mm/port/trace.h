/* Call stacks. Each address in a trace lies inside an instruction, so addr2line gives its line. */
#ifndef KMEM_TRACE_H
#define KMEM_TRACE_H

#include "base.h"

/* What the CPU pushes for an exception that has an error code. */
struct OVERLAY fault_frame {
    uint64_t error_code, rip, cs, rflags, rsp, ss;
};

/* Packed, because a broken link may be misaligned. */
struct OVERLAY __attribute__((packed)) call_frame {
    const struct call_frame *caller;
    uintptr_t return_address;
};

/*
 * A trace as the walk leaves it, since few are ever read. The first address is as in a trace. The
 * rest are return addresses, up to a zero, after which they are stale.
 */
struct raw_trace {
    uintptr_t pc[KMEM_TRACE_DEPTH];
};

/* A stack is not ours, and may hold a host sanitizer's red zones. */
#define READS_STACKS __attribute__((no_sanitize_address))

/* These two give NULL where the chain ends or is broken. */
INTERNAL const struct call_frame *frame_above(const struct call_frame *frame);
INTERNAL const struct call_frame *frame_returning_to(uintptr_t site);

INTERNAL void trace_finish(struct kmem_trace *trace, const struct raw_trace *raw);
/* `site` is the return address into kmem's caller. */
INTERNAL void trace_capture(struct kmem_trace *trace, uintptr_t site);
/* Inside a handler: the frame of its fault, or NULL if that is not on this stack. */
INTERNAL const struct fault_frame *find_fault_frame(uint64_t error_code);
/* From the instruction that faulted. */
INTERNAL void trace_fault(struct kmem_trace *trace, const struct fault_frame *fault);
INTERNAL bool same_trace(const struct kmem_trace *a, const struct kmem_trace *b);

/* The highest frame that needs no page beyond those that this one does. */
HOT_INLINE uintptr_t last_frame_beside(const struct call_frame *frame)
{
    return (((uintptr_t)(frame + 1) - 1) | (KMEM_PAGE - 1)) + 1 - sizeof *frame;
}

/*
 * Adds the return addresses above `frame` from pc[depth] on, and returns the new depth. A link that
 * stays in its page is followed at once. If it is misaligned the next link is rubbish and ends the
 * walk, so only the last frame is tested for that.
 */
READS_STACKS static inline size_t add_callers(uintptr_t *pc, size_t depth,
                                              const struct call_frame *frame)
{
    uintptr_t last = last_frame_beside(frame);

#pragma GCC unroll 8
    for (; depth < KMEM_TRACE_DEPTH; depth++) {
        const struct call_frame *caller = frame->caller;

        if (RARELY((uintptr_t)caller <= (uintptr_t)frame) || RARELY((uintptr_t)caller > last)) {
            caller = frame_above(frame);
            if (!caller)
                break;
            last = last_frame_beside(caller);
        }
        frame = caller;
        pc[depth] = frame->return_address;
    }
    return RARELY((uintptr_t)frame % 8) ? depth - 1 : depth;
}

/* It is quickest inlined in a function that returns to `site`. */
READS_STACKS static inline void trace_begin(struct raw_trace *raw, uintptr_t site)
{
    size_t depth = 1;

    if (KMEM_FRAME_POINTERS) {
        const struct call_frame *frame = __builtin_frame_address(0);

        raw->pc[0] = site - 1;
        if (USUALLY(frame->return_address == site) || (frame = frame_returning_to(site)))
            depth = add_callers(raw->pc, depth, frame);
    } else {
        depth = KMEM_BACKTRACE(site, raw->pc, KMEM_TRACE_DEPTH);
        raw->pc[0]--;
    }
    if (depth < KMEM_TRACE_DEPTH)
        raw->pc[depth] = 0;
}

#endif
