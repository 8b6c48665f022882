/* Reports that no handler takes. */
#include "../suite/test.h"
#include "machine.h"

static size_t depth, deepest;
static void *mapped_at_deepest;

static void check_logged_then_panicked(const char *start)
{
    CHECK(text_begins(capture_take(), start));
    CHECK_EQ(machine.panics, 1);
}

TEST(a_report_with_no_handler_is_logged_and_panics)
{
    kmem_set_report_handler(nullptr);
    machine.captured_log = capture_write;
    kfree(opaque((void *)0x1230));
    check_logged_then_panicked("invalid free at 0x1230: not in the heap\n  found at\n    #0 0x");
}

TEST(a_stack_overflow_with_no_handler_is_logged_and_panics)
{
    char *stack = MUST(kmem_map(KMEM_PAGE, KMEM_WRITE | KMEM_GUARD));

    kmem_set_report_handler(nullptr);
    machine.captured_log = capture_write;
    CHECK(platform_faults(stack - 1, WRITES));
    check_logged_then_panicked("underflow at 0x");
    CHECK_EQ(kmem_unmap(stack), KMEM_OK);
}

static void misuse_again(const struct kmem_report *)
{
    deepest = ++depth;
    if (depth == KMEM_MAX_NESTING)
        mapped_at_deepest = kmem_map_device(0xfd000000, 8, KMEM_WRITE);
    kfree(opaque(&depth));
    depth--;
}

TEST(a_handler_that_nests_too_deep_gets_no_mapping_and_is_passed_over)
{
    void *keeps_the_heap_open = MUST(kmalloc(8));

    kmem_set_report_handler(misuse_again);
    machine.captured_log = capture_write;
    kfree(opaque(&depth));
    CHECK(deepest == KMEM_MAX_NESTING + 1 && !mapped_at_deepest);
    check_logged_then_panicked("invalid free at 0x");
    kfree(keeps_the_heap_open);
}
