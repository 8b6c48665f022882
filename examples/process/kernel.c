/* A kernel that runs each process to its end, with interrupts off throughout. */
#include "../common/example.h"
#include "../common/start_memory.h"
#include "process.h"
#include "syscalls.h"

enum {
    KERNEL_CODE = 0x08,
    USER_CODE = 0x13,
    USER_DATA = 0x1b,
    TASK_STATE = 0x20
};
enum {
    PAGE_FAULT = 14,
    SYSTEM_CALL = 0x80,
    WRITE_TO_PRESENT_PAGE = 3
};

extern char user_image[], user_image_end[];
extern char page_fault_entry[], system_call_entry[];

[[noreturn]] void resume(const struct registers *registers);
void on_trap(struct registers *registers);

static struct process processes[2], *running;
static size_t process_count, frames_at_start, write_faults;

void copy(void *to, const void *from, size_t len)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(len) : : "memory");
}

/* ---- Descriptor tables. Every address in them is below 4 GiB. ---- */

struct __attribute__((packed)) table_pointer {
    uint16_t limit;
    const void *base;
};

static uint64_t interrupt_gate(const char *entry, uint64_t ring)
{
    uintptr_t at = (uintptr_t)entry;

    return (at & 0xffff) | KERNEL_CODE << 16 | (0x8e | ring << 5) << 40 | at >> 16 << 48;
}

static void load_descriptors(void)
{
    static uint64_t gdt[6] = {0, 0x00af9b000000ffff, 0x00affb000000ffff, 0x00cff3000000ffff};
    static uint64_t idt[SYSTEM_CALL + 1][2];
    static uint32_t task_state[26];
    static char trap_stack[16384] __attribute__((aligned(16)));
    struct table_pointer gdt_at = {sizeof gdt - 1, gdt}, idt_at = {sizeof idt - 1, idt};
    uintptr_t at = (uintptr_t)task_state;

    task_state[1] = (uint32_t)(uintptr_t)(trap_stack + sizeof trap_stack);
    task_state[25] = sizeof task_state << 16; /* no I/O port is allowed */
    gdt[TASK_STATE / 8] =
        (sizeof task_state - 1) | (at & 0xffffff) << 16 | (uint64_t)0x89 << 40 | at >> 24 << 56;
    idt[PAGE_FAULT][0] = interrupt_gate(page_fault_entry, 0);
    idt[SYSTEM_CALL][0] = interrupt_gate(system_call_entry, 3);
    __asm__ volatile("lgdt %0; lidt %1; ltr %w2"
                     :
                     : "m"(gdt_at), "m"(idt_at), "r"(TASK_STATE)
                     : "memory");
}

/* ---- Processes ---- */

static uintptr_t fork_running(const struct registers *registers)
{
    struct process *child = &processes[process_count];
    size_t before = kmem_frame_stats().free;
    int error = process_count < 2 ? memory_fork(&child->space) : KMEM_ERR_TOO_LARGE;

    if (error)
        return (uintptr_t)error;
    expect(before - kmem_frame_stats().free < (running->brk - USER_HEAP) / KMEM_PAGE / 4,
           "fork takes frames for tables and counts, and copies no page");
    process_count++;
    child->brk = running->brk;
    copy(&child->registers, registers, sizeof *registers);
    child->registers.rax = 0;
    return 1;
}

[[noreturn]] static void exit_running(uintptr_t status)
{
    kmem_space_switch(kmem_kernel_tables());
    expect(!kmem_space_destroy(&running->space) && !status, "a process exits with 0");
    if (++running == processes + process_count) {
        expect(write_faults > 100, "pages were copied on write");
        expect(kmem_frame_stats().free == frames_at_start, "no frame is lost");
        for (;;)
            out_byte(0xf4, 0x10);
    }
    kmem_space_switch(&running->space);
    resume(&running->registers);
}

static void on_page_fault(const struct registers *registers)
{
    uintptr_t address;

    __asm__ volatile("movq %%cr2, %0" : "=r"(address));
    if ((registers->error_code & WRITE_TO_PRESENT_PAGE) != WRITE_TO_PRESENT_PAGE ||
        !memory_write_fault(address & ~(KMEM_PAGE - 1)))
        exit_running(1);
    write_faults++;
}

void on_trap(struct registers *registers)
{
    if (registers->vector == PAGE_FAULT)
        on_page_fault(registers);
    else if (registers->rax == SYS_PUT)
        out_byte(0x3f8, (uint8_t)registers->rdi);
    else if (registers->rax == SYS_BRK)
        registers->rax = memory_brk(running, registers->rdi);
    else if (registers->rax == SYS_FORK)
        registers->rax = fork_running(registers);
    else
        exit_running(registers->rdi);
}

void example_main(uint32_t magic, uint32_t info)
{
    size_t image_size = (size_t)(user_image_end - user_image);
    int error = start_memory(magic, info);

    expect(!error, kmem_error_message(error));
    load_descriptors();
    frames_at_start = kmem_frame_stats().free;

    running = &processes[process_count++];
    expect(!memory_create(running, image_size), "an address space");
    kmem_space_switch(&running->space);
    copy((void *)USER_START, user_image, image_size);
    running->registers.rip = USER_START;
    running->registers.cs = USER_CODE;
    running->registers.rsp = USER_END - 8; /* as after a call */
    running->registers.ss = USER_DATA;
    resume(&running->registers);
}
