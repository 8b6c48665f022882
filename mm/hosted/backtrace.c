/* Reports on the host: where they go, and the stacks and names in them. */
#include "port.h"
#include <dlfcn.h>
#include <unistd.h>
#include <unwind.h>

struct unwinding {
    uintptr_t *pc;
    size_t depth, max;
    bool past_site;
};

void hosted_log(const char *text, size_t len)
{
    while (len) {
        ssize_t written = write(STDERR_FILENO, text, len);

        if (written <= 0)
            return;
        text += written;
        len -= (size_t)written;
    }
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *frame, void *context)
{
    struct unwinding *stack = context;
    uintptr_t pc = _Unwind_GetIP(frame);

    if (stack->past_site && pc)
        stack->pc[stack->depth++] = pc;
    stack->past_site |= pc == stack->pc[0];
    return stack->depth < stack->max ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Unlike backtrace(3), the unwinder itself neither loads a library nor allocates. */
size_t hosted_backtrace(uintptr_t site, uintptr_t *pc, size_t max)
{
    struct unwinding stack = {pc, 1, max, false};

    pc[0] = site;
    _Unwind_Backtrace(add_frame, &stack);
    return stack.depth;
}

/* Where a function is not exported: its file, and the offset that addr2line takes. */
const char *hosted_symbol(uintptr_t pc, size_t *offset)
{
    Dl_info info;

    if (!dladdr((void *)pc, &info))
        return nullptr;
    *offset = pc - (uintptr_t)(info.dli_sname ? info.dli_saddr : info.dli_fbase);
    return info.dli_sname ? info.dli_sname : info.dli_fname;
}
