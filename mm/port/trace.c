#include "trace.h"
#include "probe.h"

#define LARGEST_FRAME   (64 * KIBI) /* a longer link is taken for a broken one */
#define LARGEST_HANDLER (4 * KIBI)  /* from the CPU's frame down to kmem's */

#define RFLAGS_RESERVED (~(uint64_t)0x3f7fd5) /* of which only bit 1 is set */

/* `known` has been read, so its page needs no probe. */
static bool can_read_beside(uintptr_t address, const void *known)
{
    return (address ^ (uintptr_t)known) < KMEM_PAGE || can_read(address);
}

static bool is_frame(const struct call_frame *frame, const void *known)
{
    uintptr_t at = (uintptr_t)frame;

    return at && at % 8 == 0 && can_read_beside(at, known) && can_read_beside(at + 8, frame);
}

OUT_OF_LINE READS_STACKS const struct call_frame *frame_above(const struct call_frame *frame)
{
    const struct call_frame *caller = frame->caller;

    if ((uintptr_t)caller - (uintptr_t)frame - 1 >= LARGEST_FRAME || (uintptr_t)frame % 8)
        return NULL;
    return is_frame(caller, frame) ? caller : NULL;
}

OUT_OF_LINE READS_STACKS const struct call_frame *frame_returning_to(uintptr_t site)
{
    const struct call_frame *frame = __builtin_frame_address(0);

    while (frame && frame->return_address != site)
        frame = frame_above(frame);
    return frame;
}

/* A return address may belong to the next line, or function. One byte back is in the call. */
SELDOM void trace_finish(struct kmem_trace *trace, const struct raw_trace *raw)
{
    trace->pc[0] = raw->pc[0];
    for (size_t i = 1; i < KMEM_TRACE_DEPTH; i++)
        trace->pc[i] = trace->pc[i - 1] && raw->pc[i] ? raw->pc[i] - 1 : 0;
}

void trace_capture(struct kmem_trace *trace, uintptr_t site)
{
    struct raw_trace raw;

    trace_begin(&raw, site);
    trace_finish(trace, &raw);
}

READS_STACKS static bool is_fault_frame(const struct fault_frame *frame, uint64_t error_code)
{
    return frame->error_code == error_code && (uint16_t)frame->cs == code_selector() &&
           (frame->rflags & RFLAGS_RESERVED) == 2 && frame->rsp >= KMEM_PAGE &&
           (uint16_t)frame->ss % 8 == 0;
}

/* The CPU aligns its frame to 16 bytes. So a handler need not pass it on, or know its layout. */
OUT_OF_LINE const struct fault_frame *find_fault_frame(uint64_t error_code)
{
    uintptr_t here = ceil_to((uintptr_t)__builtin_frame_address(0), 16), read_to = here;

    for (uintptr_t at = here; in_ring_0() && at < here + LARGEST_HANDLER; at += 16) {
        const struct fault_frame *frame = (const struct fault_frame *)at;

        if (!can_read_beside((uintptr_t)&frame->ss, (const void *)read_to))
            break;
        read_to = (uintptr_t)&frame->ss;
        if (is_fault_frame(frame, error_code))
            return frame;
    }
    return NULL;
}

/* The handler's outermost frame has the RBP of the faulting code, perhaps on another stack. */
OUT_OF_LINE READS_STACKS static const struct call_frame *
interrupted_frame(const struct fault_frame *fault)
{
    const struct call_frame *frame = __builtin_frame_address(0);

    while (frame->caller > frame && (uintptr_t)frame->caller < (uintptr_t)fault)
        frame = frame->caller;
    return (uintptr_t)frame->caller - fault->rsp < LARGEST_FRAME && is_frame(frame->caller, fault)
               ? frame->caller
               : NULL;
}

READS_STACKS void trace_fault(struct kmem_trace *trace, const struct fault_frame *fault)
{
    const struct call_frame *frame = KMEM_FRAME_POINTERS ? interrupted_frame(fault) : NULL;
    struct raw_trace raw;
    size_t depth = 1;

    raw.pc[0] = fault->rip;
    if (frame && depth < KMEM_TRACE_DEPTH) {
        raw.pc[depth] = frame->return_address;
        depth = add_callers(raw.pc, depth + 1, frame);
    }
    if (depth < KMEM_TRACE_DEPTH)
        raw.pc[depth] = 0;
    trace_finish(trace, &raw);
}

bool same_trace(const struct kmem_trace *a, const struct kmem_trace *b)
{
    size_t i = 0;

    while (i < KMEM_TRACE_DEPTH && a->pc[i] == b->pc[i])
        i++;
    return i == KMEM_TRACE_DEPTH;
}
