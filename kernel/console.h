/* Output, to the serial port and the screen, and the end of a run. */
#ifndef KERNEL_CONSOLE_H
#define KERNEL_CONSOLE_H

#include <kmem.h>

/* Copies all later output to the screen, if the loader left one. Takes its two registers. */
void console_add_screen(uint32_t magic, uint64_t info);
/* A kmem_write_fn. */
void console_write(const char *text, size_t len, void *unused);
__attribute__((format(printf, 1, 2))) void print(const char *format, ...);

/* Leaves QEMU with status 33 or 35, or Bochs. A real machine halts. */
[[noreturn]] void power_off(bool success);
[[noreturn, gnu::format(printf, 1, 2)]] void fail(const char *format, ...);

#endif
