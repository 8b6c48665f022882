/* Whatever parses must use each slot as a replay expects, and leave none live. */
#include "../bench/trace.h"
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    void *workspace = calloc(1, trace_workspace((const char *)data, len));
    struct trace trace;
    size_t live = 0;

    trace_parse(&trace, (const char *)data, len, workspace);
    for (size_t i = 0; i < trace.count_with_cleanup; i++) {
        struct operation operation = trace.operations[i];

        if (operation.slot >= trace.slots ||
            trace.sizes[operation.slot] == (operation.kind == ALLOCATE))
            abort();
        trace.sizes[operation.slot] = operation.kind != RELEASE;
        live += (size_t)((operation.kind == ALLOCATE) - (operation.kind == RELEASE));
    }
    if (live)
        abort();
    free(workspace);
    return 0;
}
