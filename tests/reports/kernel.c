/*
 * A kernel with the default port, which provokes the report that its command line names. A comment
 * such as "at: NAME" marks each line that test_reports.py expects a report to give.
 */
#include "../../examples/common/example.h"
#include "traps.h"
#include <kmem.h>

#define WINDOW ((void *)0xffff800000000000)
#define APART  __attribute__((noinline))

extern char image_start[], image_end[];

static void *volatile kept[16];

static void to_log(const char *text, size_t len, void *)
{
    while (len--)
        out_byte(0x3f8, (uint8_t)*text++);
}

/* An unrolled loop would have a call stack for each turn. */
static int times(int count)
{
    __asm__("" : "+r"(count));
    return count;
}

APART static void *wrapper(size_t size)
{
    return kmalloc(size); /* at: wrapper */
}

APART static void free_twice(void)
{
    kept[0] = kmalloc(24); /* at: allocation */
    kfree(kept[0]);        /* at: first free */
    /* NOLINTNEXTLINE(*unix.Malloc) */
    kfree(kept[0]); /* at: second free */
}

static void free_inside(void)
{
    kept[0] = (char *)kzalloc(64) + 16;
    kfree(kept[0]); /* at: invalid free */
}

static void write_past(void)
{
    kept[0] = kmalloc(7); /* at: short block */
    ((char *)kept[0])[7] = 0;
    kfree(kept[0]); /* at: overflow found */
}

static void free_with_wrong_size(void)
{
    kept[0] = kmalloc(24);
    kmem_free_sized(kept[0], 500); /* at: sized free */
}

/* The calls around it keep the store inside the function's frame. */
APART static void touch(volatile char *p)
{
    kfree(nullptr);
    *p = 1; /* at: touch */
    kfree(nullptr);
}

static void touch_guard_page(void)
{
    char *page = kmem_map(KMEM_PAGE, KMEM_WRITE | KMEM_GUARD);

    touch(page + KMEM_PAGE); /* at: toucher */
}

static void use_lazy_stack(void)
{
    volatile char locals[3 * KMEM_PAGE];

    for (size_t i = sizeof locals; i--;)
        locals[i] = 1;
    say("the stack grew\n");
}

static void grow_lazy_stack(void)
{
    char *stack = kmem_map(8 * KMEM_PAGE, KMEM_WRITE | KMEM_GUARD | KMEM_LAZY);

    call_with(use_lazy_stack, stack + 8 * KMEM_PAGE, nullptr);
}

/* The deepest calls are kmem's, under its lock, so that is where the stack runs out. */
APART static void allocate_ever_deeper(void)
{
    kept[0] = kmalloc(9000); /* at: deep allocation */
    if (kept[0])
        allocate_ever_deeper();
}

static void overflow_the_stack(void)
{
    char *stack = kmem_map(KMEM_PAGE, KMEM_WRITE | KMEM_GUARD);

    call_with(allocate_ever_deeper, stack + KMEM_PAGE, nullptr);
}

/* The stack straddles a page boundary, and its outermost frame leads into the guard page. */
static void break_the_chain(void)
{
    char *stack = kmem_map(3 * KMEM_PAGE, KMEM_WRITE | KMEM_GUARD);

    call_with(free_twice, stack + 2 * KMEM_PAGE + 16, stack + 3 * KMEM_PAGE);
}

/* The outermost frame leads to this offset in a page of rubbish, in the middle of which it lies. */
static void link_to(size_t offset)
{
    char *stack = (char *)kmem_map(2 * KMEM_PAGE, KMEM_WRITE | KMEM_GUARD) + KMEM_PAGE;

    for (size_t i = 0; i < KMEM_PAGE; i++)
        ((volatile char *)stack)[i] = 0x11;
    call_with(free_twice, stack + KMEM_PAGE / 2, stack + offset);
}

static void link_misaligned(void)
{
    link_to(KMEM_PAGE - 101);
}

static void link_across_the_end(void)
{
    link_to(KMEM_PAGE - 8);
}

static void link_downward(void)
{
    link_to(0);
}

/* The block that is freed twice has had a life before, with a longer call stack. */
static void reuse_a_record(void)
{
    char *stack = kmem_map(2 * KMEM_PAGE, KMEM_WRITE);

    kmem_set_idle_limit(1 << 20);
    for (int round = 0; round < 200; round++) {
        for (int i = 0; i < 16; i++)
            kept[i] = wrapper(24);
        for (int i = 0; i < 16; i++)
            kfree(kept[i]);
    }
    call_with(free_twice, stack + 2 * KMEM_PAGE, nullptr);
}

APART static void step_over_a_page(void)
{
    volatile char locals[KMEM_PAGE];

    locals[0] = 1;
    free_twice(); /* at: next page */
    (void)locals[0];
}

static volatile uintptr_t reported;

static void note_address(const struct kmem_report *report)
{
    reported = report->address;
}

static void expect_noticed(char *p, volatile char *byte)
{
    *byte ^= 1;
    kfree(p); /* which is refused */
    expect(reported == (uintptr_t)byte, "a report of each byte");
    *byte ^= 1; /* NOLINT(*unix.Malloc) */
}

/* A block ends 8 bytes past a multiple of 16, and one of over 8 KiB has up to 48 more. */
static void spoil_each_red_byte(void)
{
    kmem_set_report_handler(note_address);
    for (size_t i = 0; i < 128; i++) {
        size_t size = i < 64 ? i : 9000 + i;
        char *p = kmalloc(size), *at;

        for (at = p - 16; at < p; at++)
            expect_noticed(p, at);
        for (at = p + size; at < p + size + 16 || (uintptr_t)at % 16 != 8 ||
                            *(uint64_t *)at == *(uint64_t *)(p - 8);
             at++)
            expect_noticed(p, at);
    }
    say("each byte was noticed\n");
}

static void leak_through_a_wrapper(void)
{
    static void *root;

    for (int i = 0; i < times(7); i++)
        kept[0] = wrapper(100); /* at: seven */
    for (int i = 0; i < times(5); i++)
        kept[0] = wrapper(200);                              /* at: five */
    kept[0] = kmem_map(KMEM_PAGE, KMEM_WRITE);               /* at: lost mapping */
    kept[0] = kmem_dma_alloc(64, 0, KMEM_NO_LIMIT, nullptr); /* at: lost buffer */
    kmem_add_root(&root, sizeof root);
    kmem_scan_leaks(nullptr);
}

static void hold_some_of_each(void)
{
    struct kmem_pool *pool = kmem_pool_create("held", 64, 0, nullptr);
    uint64_t run = kmem_frames_alloc(10, 0, KMEM_NO_LIMIT); /* at: frames */
    static struct kmem_arena arena;

    kmem_frames_free(run + 2 * KMEM_PAGE, 3);
    for (int i = 0; i < times(3); i++)
        kept[i] = wrapper(100000);                             /* at: blocks */
    kept[3] = kmem_map(5 * KMEM_PAGE, KMEM_WRITE);             /* at: mapping */
    kept[4] = kmem_arena_alloc(&arena, 8000 - 16);             /* at: arena */
    kept[5] = kmem_dma_alloc(1000, 0, KMEM_NO_LIMIT, nullptr); /* at: buffer */
    kept[6] = kmem_pool_alloc(pool);                           /* at: object */
    kmem_unmap(kmem_map(KMEM_PAGE, KMEM_WRITE));
    kmem_dma_free(kmem_dma_alloc(9000, 0, KMEM_NO_LIMIT, nullptr), 9000);
}

static void print_usage(void)
{
    kmem_sample(16);
    hold_some_of_each();
    kmem_print_usage(to_log, nullptr);
    kmem_print_folded(to_log, nullptr);
}

static void leak_since_a_checkpoint(void)
{
    uint64_t checkpoint;

    kept[0] = (void *)kmem_frame_alloc();
    checkpoint = kmem_checkpoint();
    hold_some_of_each();
    kmem_leaks_since(checkpoint, nullptr);
}

static void run_out(void)
{
    kmem_sample(KMEM_USUAL_PERIOD);
    while (kmalloc(2 << 20)) /* at: hog */
        ;
    kmem_print_failure(to_log, nullptr);
}

static const struct {
    char letter;
    void (*run)(void);
} cases[] = {{'d', free_twice},
             {'i', free_inside},
             {'o', write_past},
             {'w', free_with_wrong_size},
             {'g', touch_guard_page},
             {'s', overflow_the_stack},
             {'z', grow_lazy_stack},
             {'b', break_the_chain},
             {'m', link_misaligned},
             {'e', link_across_the_end},
             {'n', link_downward},
             {'r', reuse_a_record},
             {'p', step_over_a_page},
             {'y', spoil_each_red_byte},
             {'l', leak_through_a_wrapper},
             {'c', leak_since_a_checkpoint},
             {'u', print_usage},
             {'f', run_out}};

void example_main(uint32_t magic, uint32_t info)
{
    static struct kmem_boot_info boot;
    const char *last;

    expect(!kmem_parse_multiboot(&boot, magic, info, 0, (uint64_t)1 << 30), "the memory map");
    boot.ranges[boot.range_count++] =
        (struct kmem_range){(uintptr_t)image_start, (uint64_t)(image_end - image_start), false};
    expect(!kmem_init_frames(boot.ranges, boot.range_count, 0) &&
               !kmem_init_paging(WINDOW, (size_t)1 << 30),
           "the heap");
    traps_start();
    for (last = boot.command_line; last[1];)
        last++;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (cases[i].letter == *last)
            cases[i].run(); /* at: main */
}
