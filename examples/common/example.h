/* What each example needs to say how it went. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <stdint.h>

/* boot.asm calls this, with what the loader left in EAX and EBX. */
void example_main(uint32_t magic, uint32_t info) __asm__("example_main");

static inline void out_byte(uint16_t port, uint8_t byte)
{
    __asm__ volatile("outb %0, %w1" : : "a"(byte), "Nd"(port));
}

/* QEMU's COM1 needs no set-up, and is never busy. */
static inline void say(const char *text)
{
    for (; *text; text++) {
        if (*text == '\n')
            out_byte(0x3f8, '\r');
        out_byte(0x3f8, (uint8_t)*text);
    }
}

static inline void say_figure(const char *what, uint64_t figure)
{
    char digits[21], *first = &digits[20];

    *first = '\0';
    do
        *--first = (char)('0' + figure % 10);
    while (figure /= 10);
    say(what);
    say(": ");
    say(first);
    say("\n");
}

static inline void expect(bool condition, const char *what)
{
    say(condition ? "ok: " : "FAILED: ");
    say(what);
    say("\n");
    if (condition)
        return;
    out_byte(0xf4, 0x11); /* QEMU's isa-debug-exit: status 35 */
    for (;;)
        __asm__ volatile("hlt");
}

#endif
