/* kmem reads stacks that it does not own, and must stop at their ends without a fault. */
#include "../suite/sites.h"
#include "traps.h"
#include "x86.h"

#define STACK_SIZE (4 * KMEM_PAGE)
#define MARKER     ((uintptr_t)0x1234)

/* Calls `function(argument, 0)` on a stack that ends at `top`, with `frame` as its caller's. */
static uintptr_t call_on_stack(uintptr_t function, uintptr_t argument, void *top, void *frame)
{
    uintptr_t zero = 0;

    __asm__ volatile("push %%rbp; mov %%rsp, %%rbx; mov %%rdx, %%rsp; mov %%rcx, %%rbp\n\t"
                     "call *%%rax; mov %%rbx, %%rsp; pop %%rbp"
                     : "+a"(function), "+D"(argument), "+S"(zero), "+d"(top), "+c"(frame)
                     :
                     : "rbx", "r8", "r9", "r10", "r11", "memory", "cc");
    return function;
}

static bool has_backtraces(void)
{
    faulty_site((void *)16);
    return take_report(KMEM_INVALID_FREE)->here.pc[1];
}

/* The last page of the stack has a frame, which leads on into the guard page. */
static void misuse_below_a_broken_link(char *stack)
{
    uintptr_t *frame = (uintptr_t *)(stack + STACK_SIZE - KMEM_PAGE);

    frame[0] = (uintptr_t)stack + STACK_SIZE;
    frame[1] = MARKER;
    call_on_stack((uintptr_t)faulty_site, 16, frame, frame);
}

static void check_the_trace_ends_at_the_marker(void)
{
    const struct kmem_report *report = take_report(KMEM_INVALID_FREE);

    CHECK(NAMES(report->here, faulty_site) && !report->here.pc[3]);
    CHECK_EQ(report->here.pc[2], MARKER - 1);
}

TEST(unwinding_crosses_pages_until_one_is_missing)
{
    char *stack;

    REQUIRE(has_backtraces(), "a port with backtraces");
    stack = MUST(kmem_map(STACK_SIZE, KMEM_WRITE | KMEM_GUARD));
    misuse_below_a_broken_link(stack);
    kmem_unmap(stack);
    CHECK(interrupts_are_on());
    check_the_trace_ends_at_the_marker();
}

TEST(unwinding_needs_no_interrupt_table)
{
    struct table_pointer usual, missing = {4095, nullptr};
    char *stack;
    bool were_on;

    REQUIRE(has_backtraces(), "a port with backtraces");
    missing.base = (stack = MUST(kmem_map(STACK_SIZE, KMEM_WRITE | KMEM_GUARD))) + STACK_SIZE;
    were_on = interrupts_set(false);
    __asm__ volatile("sidt %0; lidt %1" : "=m"(usual) : "m"(missing) : "memory");
    misuse_below_a_broken_link(stack);
    __asm__ volatile("lidt %0" : : "m"(usual) : "memory");
    interrupts_set(were_on);
    kmem_unmap(stack);
    check_the_trace_ends_at_the_marker();
}

TEST(unwinding_for_a_fault_stops_at_the_top_of_the_stack)
{
    char *stack = MUST(kmem_map(STACK_SIZE, KMEM_WRITE | KMEM_GUARD));
    char *lazy = MUST(kmem_map(KMEM_PAGE, KMEM_WRITE | KMEM_LAZY));

    EXPECT((uint8_t)call_on_stack((uintptr_t)kmem_page_fault, (uintptr_t)lazy, stack + STACK_SIZE,
                                  nullptr));
    EXPECT(kmem_virt_to_phys(lazy) != KMEM_NO_FRAME);
    kmem_unmap(lazy);
    kmem_unmap(stack);
}

TEST(unwinding_from_a_fault_ends_with_the_chain_of_frames)
{
    const struct kmem_trace *trace;
    char *stack;

    REQUIRE(has_backtraces(), "a port with backtraces");
    stack = MUST(kmem_map(STACK_SIZE, KMEM_WRITE | KMEM_GUARD));
    /* Well below the guard page that it reads, or this would pass for a stack overflow. */
    EXPECT((uint8_t)call_on_stack((uintptr_t)platform_faults, (uintptr_t)stack + STACK_SIZE,
                                  stack + STACK_SIZE / 2, nullptr));
    kmem_unmap(stack);
    trace = &take_report(KMEM_OVERFLOW)->here;
    CHECK(trace->pc[0] && trace->pc[1] && !trace->pc[2]);
}
