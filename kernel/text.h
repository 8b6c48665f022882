/* The little of a C library that the kernel needs. */
#ifndef KERNEL_TEXT_H
#define KERNEL_TEXT_H

#include <stddef.h>
#include <stdint.h>

void *memcpy(void *to, const void *from, size_t len);
void *memmove(void *to, const void *from, size_t len);
void *memset(void *to, int byte, size_t len);
int memcmp(const void *a, const void *b, size_t len);

/* Ignores letter case. */
bool same_word(const char *a, const char *b);
bool starts_with(const char *text, const char *start);
/* Ends the next word with a NUL, and steps past it. Gives "" when none is left. */
char *next_word(char **text);
/* As in 4096, 0x1000, 4K, 4kb or 4KiB. False if it is anything else, or overflows. */
bool parse_number(const char *text, uint64_t *value);
/* Digits alone, of at most base 16. Steps past them. */
bool parse_digits(const char **text, unsigned base, uint64_t *value);

#endif
