/* From the loader to the program that the command line asks for. */
#include "apic.h"
#include "clock.h"
#include "console.h"
#include "cpu.h"
#include "memory.h"
#include "options.h"
#include "pic.h"
#include "programs.h"
#include "serial.h"
#include "x86.h"

uint32_t boot_duration;

static bool run(struct options options)
{
    if (options.record && kmem_record(console_write, nullptr))
        fail("record %s", kmem_error_message(KMEM_ERR_NEEDS_DEBUG));
    if (options.crash)
        return crash_run(options.crash);
    if (options.bench)
        return bench_run(options.bench);
    return options.monitor ? monitor_run() : selftest_run(options.filter, options.seed);
}

static void describe_machine(void)
{
    print("# kmem %s, booted by %s: %zu KiB free, %u CPU%s\n", KMEM_VERSION, boot_info.loader,
          kmem_frame_stats().free * KMEM_PAGE >> 10, cpu_count, cpu_count == 1 ? "" : "s");
    print("# %s, and ", apic_mode());
    clock_describe();
    print("\n");
}

[[noreturn]] void kernel_main(uint32_t magic, uint64_t info, uint32_t entry_clock);

void kernel_main(uint32_t magic, uint64_t info, uint32_t entry_clock)
{
    static struct cpu first_cpu;

    serial_init();
    traps_init();
    cpu_init(&first_cpu);
    memory_init(magic, info);
    kfree(kmalloc(1));
    boot_duration = (uint32_t)read_clock() - entry_clock;

    console_add_screen(magic, info);
    memory_set_roots(true);
    pic_silence();
    clock_init();
    apic_init();
    first_cpu.apic_id = apic_enable();
    timer_set_period(USUAL_TICK);
    interrupts_set(true);
    smp_start();

    describe_machine();
    power_off(run(options_parse(boot_info.command_line, boot_info.loader)));
}
