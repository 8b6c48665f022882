#include "apic.h"
#include "memory.h"
#include "x86.h"

#define MSR_APIC_BASE 0x1b

enum apic_register {
    APIC_ID = 0x20,
    APIC_END = 0xb0,
    APIC_SPURIOUS = 0xf0,
    APIC_COMMAND = 0x300,
    APIC_DESTINATION = 0x310,
    APIC_TIMER = 0x320,
    APIC_TIMER_START = 0x380,
    APIC_TIMER_NOW = 0x390,
    APIC_TIMER_DIVIDER = 0x3e0
};

enum {
    APIC_ENABLED = 1 << 8,
    COMMAND_INIT = 5 << 8,
    COMMAND_STARTUP = 6 << 8,
    COMMAND_PENDING = 1 << 12,
    COMMAND_ASSERT = 1 << 14,
    COMMAND_TO_OTHERS = 3 << 18,
    TIMER_PERIODIC = 1 << 17,
    DIVIDE_BY_ONE = 0xb
};

enum {
    PIC_MASK = 0x21,
    SECOND_PIC_MASK = 0xa1
};
enum {
    PIT_CHANNEL_2 = 0x42,
    PIT_MODE = 0x43,
    PIT_GATE = 0x61,
    PIT_HERTZ = 1193182
};

static volatile char *apic;
static uint32_t counts_per_millisecond;

static volatile uint32_t *reg(enum apic_register offset)
{
    return (volatile uint32_t *)(apic + offset);
}

void delay(unsigned microseconds)
{
    uint64_t count = (uint64_t)microseconds * PIT_HERTZ / 1000000 + 1;

    port_write(PIT_GATE, (port_read(PIT_GATE) & 0x0c) | 0x01); /* counting, with the speaker off */
    port_write(PIT_MODE, 0xb0);                                /* channel 2 counts down once */
    port_write(PIT_CHANNEL_2, (uint8_t)count);
    port_write(PIT_CHANNEL_2, (uint8_t)(count >> 8));
    while (!(port_read(PIT_GATE) & 0x20))
        spin_pause();
}

void apic_init(void)
{
    port_write(PIC_MASK, 0xff);
    port_write(SECOND_PIC_MASK, 0xff);
    apic = memory_reach(msr_read(MSR_APIC_BASE) & 0x000ffffffffff000, KMEM_PAGE,
                        KMEM_WRITE | KMEM_UNCACHED);
    apic_enable();
    *reg(APIC_TIMER_START) = UINT32_MAX;
    delay(1000);
    counts_per_millisecond = UINT32_MAX - *reg(APIC_TIMER_NOW);
}

uint32_t apic_enable(void)
{
    *reg(APIC_SPURIOUS) = APIC_ENABLED | VECTOR_SPURIOUS;
    *reg(APIC_TIMER_DIVIDER) = DIVIDE_BY_ONE;
    *reg(APIC_TIMER) = TIMER_PERIODIC | VECTOR_TIMER;
    return *reg(APIC_ID) >> 24;
}

void apic_end_interrupt(void)
{
    *reg(APIC_END) = 0;
}

void timer_set_period(unsigned microseconds)
{
    *reg(APIC_TIMER_START) = (uint32_t)((uint64_t)counts_per_millisecond * microseconds / 1000);
}

static void send(uint32_t apic_id, uint32_t command)
{
    bool were_on = interrupts_set(false);

    *reg(APIC_DESTINATION) = apic_id << 24;
    *reg(APIC_COMMAND) = command | COMMAND_ASSERT;
    while (*reg(APIC_COMMAND) & COMMAND_PENDING)
        spin_pause();
    interrupts_set(were_on);
}

void apic_interrupt_others(enum vector vector)
{
    send(0, COMMAND_TO_OTHERS | (uint32_t)vector);
}

void apic_reset_cpu(uint32_t apic_id)
{
    send(apic_id, COMMAND_INIT);
}

/* A CPU that the first one started ignores the second. */
void apic_start_cpu(uint32_t apic_id, uint64_t frame)
{
    for (int i = 0; i < 2; i++) {
        send(apic_id, COMMAND_STARTUP | (uint32_t)(frame / KMEM_PAGE));
        delay(200);
    }
}
