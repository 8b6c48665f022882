#include "console.h"
#include "display.h"
#include "screen.h"
#include "serial.h"
#include "x86.h"

enum {
    QEMU_EXIT_PORT = 0xf4,
    BOCHS_EXIT_PORT = 0x8900
};

void console_add_screen(uint32_t magic, uint64_t info)
{
    if (!display_open(magic, info))
        return;
    screen_start(serial_is_present()
                     ? " kmem: output goes here and to COM1 (115200 8N1). Input comes from COM1."
                     : " kmem: output goes only here: there is no serial port at COM1.");
}

void console_write(const char *text, size_t len, void *)
{
    static bool busy;
    bool were_on = interrupts_set(false);

    while (__atomic_exchange_n(&busy, true, __ATOMIC_ACQUIRE))
        spin_pause();
    for (size_t i = 0; i < len; i++) {
        serial_put(text[i]);
        screen_put(text[i]);
    }
    __atomic_store_n(&busy, false, __ATOMIC_RELEASE);
    interrupts_set(were_on);
}

void print(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    kmem_format(console_write, nullptr, format, args);
    va_end(args);
}

void power_off(bool success)
{
    interrupts_set(false);
    serial_drain();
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
    kmem_format(console_write, nullptr, format, args);
    va_end(args);
    print("\n");
    power_off(false);
}
