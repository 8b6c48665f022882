#include "traps.h"
#include "apic.h"
#include "backtrace.h"
#include "console.h"
#include "cpu.h"
#include "x86.h"

#define VECTORS    256
#define EXCEPTIONS 32

struct gate {
    uint16_t offset_low, selector;
    uint8_t stack, type;
    uint16_t offset_middle;
    uint32_t offset_high, reserved;
};

extern const char trap_stubs[VECTORS][16];

static struct gate idt[VECTORS];
static trap_handler *handlers[VECTORS];

void traps_init(void)
{
    for (size_t vector = 0; vector < VECTORS; vector++) {
        uintptr_t stub = (uintptr_t)trap_stubs[vector];

        idt[vector] = (struct gate){.offset_low = (uint16_t)stub,
                                    .selector = 0x08,
                                    .type = 0x8e, /* an interrupt gate, for ring 0 */
                                    .offset_middle = (uint16_t)(stub >> 16),
                                    .offset_high = (uint32_t)(stub >> 32)};
    }
    idt[VECTOR_DOUBLE_FAULT].stack = FAULT_STACK;
    idt[VECTOR_TIMER].stack = TIMER_STACK;
}

void traps_load(void)
{
    struct table_pointer pointer = {sizeof idt - 1, idt};

    __asm__ volatile("lidt %0" : : "m"(pointer));
}

void trap_set_handler(enum vector vector, trap_handler *handler)
{
    __atomic_store_n(&handlers[vector], handler, __ATOMIC_RELEASE);
}

static const char *cause_of(const struct trap_frame *frame, uintptr_t address)
{
    static const char *const names[EXCEPTIONS] = {"divide error",
                                                  "debug trap",
                                                  "non-maskable interrupt",
                                                  "breakpoint",
                                                  "overflow trap",
                                                  "bound range exceeded",
                                                  "invalid opcode",
                                                  "device not available",
                                                  "double fault",
                                                  [10] = "invalid TSS",
                                                  "segment not present",
                                                  "stack fault",
                                                  "general protection fault",
                                                  "page fault",
                                                  [16] = "x87 error",
                                                  "alignment check",
                                                  "machine check",
                                                  "SIMD error"};
    bool at_stack = address + KMEM_PAGE - frame->rsp < 2 * KMEM_PAGE;

    if (frame->vector == VECTOR_DOUBLE_FAULT && at_stack)
        return "stack overflow";
    return names[frame->vector] ? names[frame->vector] : "unknown exception";
}

[[noreturn]] static void die(const struct trap_frame *frame, uintptr_t address)
{
    static const char names[][4] = {"rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "r8",
                                    "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};
    const uint64_t *registers = (const uint64_t *)frame;

    print("%s on CPU %u: vector %lu, error code 0x%lx\n", cause_of(frame, address),
          this_cpu()->number, frame->vector, frame->error_code);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        print("  %-3s %016lx%s", names[i], registers[i], i % 3 == 2 ? "\n" : "");
    print("  rip %016lx  rsp %016lx  cr2 %016lx\n  rflags %lx\n", frame->rip, frame->rsp, address,
          frame->rflags);
    backtrace_print(frame->rip, frame->rbp);
    power_off(false);
}

void trap_panic(void)
{
    if (this_cpu()->page_fault)
        die(this_cpu()->page_fault, read_fault_address());
    fail("stopped by the report above");
}

static bool kmem_handles_fault(const struct trap_frame *frame, uintptr_t address)
{
    bool handled;

    this_cpu()->page_fault = frame;
    handled = kmem_page_fault(address, frame->error_code);
    this_cpu()->page_fault = nullptr;
    return handled;
}

void trap_dispatch(struct trap_frame *frame);

void trap_dispatch(struct trap_frame *frame)
{
    uint64_t vector = frame->vector; /* a handler may swap the frame for another */
    trap_handler *handler = __atomic_load_n(&handlers[vector], __ATOMIC_ACQUIRE);
    uintptr_t address = read_fault_address();

    if (vector == VECTOR_PAGE_FAULT && kmem_handles_fault(frame, address))
        return;
    if (vector == VECTOR_KMEM)
        kmem_interrupt();

    if (handler)
        handler(frame);
    else if (vector < EXCEPTIONS)
        die(frame, address);
    if (vector >= VECTOR_TIMER && vector != VECTOR_SPURIOUS)
        apic_end_interrupt();
}
