#include "scan.h"

SELDOM void scan_begin(struct bin_scan *scan, struct heap *heap, size_t least_units)
{
    scan->heap = heap;
    scan->cursor.at = NULL;
    scan->cursor.kind = CURSOR_IN_BIN;
    scan->bin = BIN_COUNT;
    scan->lowest_bin = bin_of(least_units);
    heap_watch(heap, &scan->cursor);
}

SELDOM struct block *scan_next(struct bin_scan *scan)
{
    struct heap *heap = scan->heap;

    heap_bin_remainder(heap);
    for (;;) {
        struct block *block = scan->cursor.at;

        /* The count guards against links that were damaged into a circle. */
        if (block && scan->left_in_bin-- && heap_verify_free(heap, block)) {
            scan->cursor.at = (struct block *)as_free(block)->next;
            return block;
        }
        scan->bin = bins_last_before(&heap->bins, scan->bin);
        if (scan->bin < scan->lowest_bin)
            return NULL;
        scan->cursor.at = (struct block *)heap->bins.head[scan->bin];
        scan->left_in_bin = heap->bins.count;
    }
}

void scan_end(struct bin_scan *scan)
{
    heap_unwatch(&scan->cursor);
}
