/* A prompt at which to work the heap by hand. */
#include "monitor.h"
#include "console.h"
#include "memory.h"
#include "programs.h"
#include "serial.h"
#include "text.h"

#define MAX_BLOCKS 4096
#define MAX_WORDS  2

struct command {
    const char *name, *arguments;
    unsigned least, most;
    void (*run)(const char *const *words);
    const char *help;
};

/* By the numbers that `alloc` gives out, from 1. */
static void *blocks[MAX_BLOCKS + 1];

static bool read_number(const char *word, uint64_t *value)
{
    if (parse_number(word, value))
        return true;
    print("'%s' is not a number such as 4096, 0x1000 or 4K, or is too large\n", word);
    return false;
}

static size_t slot_of(const void *address)
{
    for (size_t number = 1; number <= MAX_BLOCKS; number++)
        if (blocks[number] == address)
            return number;
    return 0;
}

/* Takes a block's number or its address. Gives the number, or 0 after a message. */
static size_t read_block(const char *word)
{
    uint64_t value;
    size_t number;

    if (!read_number(word + (*word == '#'), &value))
        return 0;
    number = value <= MAX_BLOCKS ? value : slot_of((void *)value);
    if (blocks[number])
        return number;
    print("%s is not a live block from alloc: an invalid free or a double free\n", word);
    return 0;
}

static void place(size_t number, void *block, uint64_t size)
{
    if (!block) {
        print("out of memory: no room for %lu bytes\n", size);
        return;
    }
    blocks[number] = block;
    print("#%zu at %p, %zu bytes usable\n", number, block, ksize(block));
}

static void do_alloc(const char *const *words)
{
    size_t number = slot_of(nullptr);
    uint64_t size;

    if (!number)
        print("the monitor holds at most %d blocks\n", MAX_BLOCKS);
    else if (read_number(words[0], &size))
        place(number, kmalloc(size), size);
}

static void free_block(size_t number)
{
    kfree(blocks[number]);
    print("#%zu at %p freed\n", number, blocks[number]); /* NOLINT(*unix.Malloc): not followed */
    blocks[number] = nullptr;
}

static void do_free(const char *const *words)
{
    size_t number = read_block(words[0]);

    if (number)
        free_block(number);
}

static void do_realloc(const char *const *words)
{
    size_t number = read_block(words[0]);
    uint64_t size;

    if (!number || !read_number(words[1], &size))
        return;
    if (size)
        place(number, krealloc(blocks[number], size), size);
    else
        free_block(number);
}

static void do_sbrk(const char *const *words)
{
    bool down = *words[0] == '-';
    uint64_t size = 0;
    void *old;

    if (*words[0] && !read_number(words[0] + (down || *words[0] == '+'), &size))
        return;
    old = size <= INTPTR_MAX ? kmem_sbrk(down ? -(intptr_t)size : (intptr_t)size) : (void *)-1;
    if (old == (void *)-1)
        print("refused: %s\n", down ? "that memory did not come from sbrk" : "out of memory");
    else
        print("the break was %p, and is %p\n", old, kmem_sbrk(0));
}

static void do_walk(const char *const *)
{
    kmem_print_walk(console_write, nullptr);
}

static void do_map(const char *const *words)
{
    if (*words[0] && !same_word(words[0], "plain"))
        print("usage: map [plain]\n");
    else
        kmem_print_map(console_write, nullptr, !*words[0]);
}

static void do_stats(const char *const *)
{
    kmem_print_stats(console_write, nullptr);
}

static void do_frames(const char *const *)
{
    struct kmem_frame_stats stats = kmem_frame_stats();

    print("%zu frames: %zu used, %zu free\n", stats.total, stats.total - stats.free, stats.free);
    for (size_t i = 0; i < boot_info.range_count; i++) {
        const struct kmem_range *range = &boot_info.ranges[i];

        print("  0x%012lx to 0x%012lx %s\n", range->base, range->base + range->length,
              range->usable ? "usable" : "reserved");
    }
}

static void do_translate(const char *const *words)
{
    uint64_t virt, phys;
    unsigned flags;
    int error;

    if (!read_number(words[0], &virt))
        return;
    error = kmem_page_translate(&kernel_tables, virt, &phys, &flags);
    if (error)
        print("0x%lx: %s\n", virt, kmem_error_message(error));
    else
        print("0x%lx is physical 0x%lx, r%c%c, in a %s page\n", virt, phys,
              flags & KMEM_WRITE ? 'w' : '-', flags & KMEM_EXEC ? 'x' : '-',
              flags & KMEM_LARGE ? "2 MiB" : "4 KiB");
}

static void do_check(const char *const *)
{
    if (kmem_check() == KMEM_OK)
        print("ok: the blocks, bins and lists agree\n");
}

static void do_leaks(const char *const *)
{
    struct kmem_leaks live = kmem_count_live(), lost;

    print("%zu bytes live in %zu blocks\n", live.bytes, live.blocks);
    if (kmem_scan_leaks(&lost) == KMEM_OK)
        print("%zu bytes leaked in %zu blocks\n", lost.bytes, lost.blocks);
    else
        print("with DEBUG=1, a scan says which are leaks and where they came from\n");
}

static void do_top(const char *const *words)
{
    if (same_word(words[0], "folded"))
        kmem_print_folded(console_write, nullptr);
    else if (*words[0])
        print("usage: top [folded]\n");
    else
        kmem_print_usage(console_write, nullptr);
}

static void do_sample(const char *const *words)
{
    uint64_t period = KMEM_USUAL_PERIOD;
    int error;

    if (*words[0] && !read_number(words[0], &period))
        return;
    error = kmem_sample(period);
    if (error)
        print("cannot sample: %s\n", kmem_error_message(error));
    else
        print("sampling is %s\n", period ? "on" : "off");
}

static void do_why(const char *const *)
{
    kmem_print_failure(console_write, nullptr);
}

static void do_trim(const char *const *)
{
    print("%zu bytes given back\n", kmem_trim());
}

static void do_test(const char *const *words)
{
    selftest_run(words[0], 1);
}

static void do_demo(const char *const *words)
{
    demo_run(words[0]);
}

static void do_record(const char *const *words)
{
    bool on = same_word(words[0], "on");

    if (!on && !same_word(words[0], "off"))
        print("usage: record on|off\n");
    else if (kmem_record(on ? console_write : nullptr, nullptr))
        print("record %s\n", kmem_error_message(KMEM_ERR_NEEDS_DEBUG));
}

static void do_exit(const char *const *)
{
    power_off(true);
}

static void do_help(const char *const *words);

static const struct command commands[] = {
    {"alloc", "SIZE", 1, 1, do_alloc, "allocate a block; a size is 4096, 0x1000 or 4K"},
    {"realloc", "BLOCK SIZE", 2, 2, do_realloc, "resize a block, given by number or address"},
    {"free", "BLOCK", 1, 1, do_free, "free a block"},
    {"sbrk", "[[-]SIZE]", 0, 1, do_sbrk, "show or move the break"},
    {"walk", "", 0, 0, do_walk, "list every block"},
    {"map", "[plain]", 0, 1, do_map, "draw the heap and the physical frames"},
    {"stats", "", 0, 0, do_stats, "totals, fragmentation and a histogram of sizes"},
    {"frames", "", 0, 0, do_frames, "count frames, and list the memory map"},
    {"translate", "ADDR", 1, 1, do_translate, "look an address up in the page tables"},
    {"check", "", 0, 0, do_check, "prove the heap whole"},
    {"leaks", "", 0, 0, do_leaks, "count live blocks; with DEBUG=1, find the lost ones"},
    {"top", "[folded]", 0, 1, do_top, "live memory by call stack; needs DEBUG=1 or sample"},
    {"sample", "[PERIOD]", 0, 1, do_sample, "note a call stack every PERIOD bytes; 0 stops"},
    {"why", "", 0, 0, do_why, "explain the last allocation that failed"},
    {"trim", "", 0, 0, do_trim, "give every free page back"},
    {"test", "[FILTER]", 0, 1, do_test, "run the self-tests whose names hold FILTER"},
    {"demo", "[NAME]", 0, 1, do_demo, "run a demonstration, or list them"},
    {"record", "on|off", 1, 1, do_record, "with DEBUG=1, print each call as a trace line"},
    {"help", "", 0, MAX_WORDS, do_help, "this list"},
    {"exit", "", 0, 0, do_exit, "leave; so does Ctrl-D"},
    {nullptr, nullptr, 0, 0, nullptr, nullptr}};

static void do_help(const char *const *)
{
    for (const struct command *command = commands; command->name; command++)
        print("  %-9s %-10s  %s\n", command->name, command->arguments, command->help);
}

static void execute(char *line)
{
    const char *name = next_word(&line), *words[MAX_WORDS + 1];
    const struct command *command = commands;
    unsigned count = 0;

    for (size_t i = 0; i <= MAX_WORDS; i++) {
        words[i] = next_word(&line);
        count += *words[i] != '\0';
    }
    while (command->name && !same_word(command->name, name))
        command++;
    if (!command->name && *name)
        print("unknown command '%s': try help\n", name);
    else if (command->name && (count < command->least || count > command->most))
        print("usage: %s %s\n", command->name, command->arguments);
    else if (command->name)
        command->run(words);
}

static void show_report(const struct kmem_report *report)
{
    kmem_print_report(report, console_write, nullptr);
}

bool monitor_run(void)
{
    char line[MAX_LINE];

    if (!serial_is_present())
        fail("the monitor reads from COM1, and this machine has none");
    kmem_set_report_handler(show_report);
    print("Type help for the commands.\n");
    for (print("kmem> "); read_line(line); print("kmem> "))
        execute(line);
    print("\n");
    return true;
}
