#include "console.h"
#include "x86.h"

enum { /* a 16550 at COM1 */
    UART_DATA = 0x3f8,
    UART_INTERRUPTS,
    UART_LINE_CONTROL = 0x3fb,
    UART_MODEM_CONTROL,
    UART_STATUS
};

enum {
    UART_RECEIVED = 0x01,
    UART_CAN_SEND = 0x20,
    UART_DRAINED = 0x40,
    UART_ABSENT = 0xff
};
enum {
    QEMU_EXIT_PORT = 0xf4,
    BOCHS_EXIT_PORT = 0x8900
};

static uint16_t *screen;

/* The FIFO is left alone: switching it on would drop input that is already waiting. */
void console_init(void)
{
    port_write(UART_INTERRUPTS, 0);
    port_write(UART_LINE_CONTROL, 0x80); /* the next two are the divisor: 115200 baud */
    port_write(UART_DATA, 1);
    port_write(UART_INTERRUPTS, 0);
    port_write(UART_LINE_CONTROL, 0x03); /* 8N1 */
    port_write(UART_MODEM_CONTROL, 0x03);
}

void console_add_screen(uint16_t *cells)
{
    screen_clear(cells);
    screen = cells;
}

/* With no UART the status reads as all ones, so this does not wait. */
static void uart_wait(uint8_t status)
{
    while (!(port_read(UART_STATUS) & status))
        spin_pause();
}

void console_write(const char *text, size_t len, void *unused)
{
    static bool busy;
    bool were_on = interrupts_set(false);

    (void)unused;
    while (__atomic_exchange_n(&busy, true, __ATOMIC_ACQUIRE))
        spin_pause();
    for (size_t i = 0; i < len; i++) {
        uart_wait(UART_CAN_SEND);
        port_write(UART_DATA, (uint8_t)text[i]);
        if (screen)
            screen_put(screen, text[i]);
    }
    __atomic_store_n(&busy, false, __ATOMIC_RELEASE);
    interrupts_set(were_on);
}

void print(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    kmem_format(console_write, NULL, format, args);
    va_end(args);
}

static bool input_is_waiting(void)
{
    uint8_t status = port_read(UART_STATUS);

    return status != UART_ABSENT && (status & UART_RECEIVED);
}

/* Input comes in bursts, so it polls for a while. Then it sleeps from tick to tick. */
char console_read(void)
{
    bool were_on = interrupts_set(false);

    for (size_t polls = 0; !input_is_waiting(); polls++)
        if (polls > 100000)
            wait_for_interrupt();
    interrupts_set(were_on);
    return (char)port_read(UART_DATA);
}

void power_off(bool success)
{
    interrupts_set(false);
    uart_wait(UART_DRAINED);
    port_write(QEMU_EXIT_PORT, success ? 0x10 : 0x11);
    for (const char *c = "Shutdown"; *c; c++)
        port_write(BOCHS_EXIT_PORT, (uint8_t)*c);
    for (;;)
        __asm__ volatile("hlt");
}

void fail(const char *format, ...)
{
    va_list args;

    print("kmem: ");
    va_start(args, format);
    kmem_format(console_write, NULL, format, args);
    va_end(args);
    print("\n");
    power_off(false);
}
