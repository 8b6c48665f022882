#include "text.h"
#include <stdckdint.h>

void *memcpy(void *to, const void *from, size_t len)
{
    void *out = to;
    size_t words = len / 8, bytes = len % 8;

    __asm__ volatile("rep movsq" : "+D"(out), "+S"(from), "+c"(words) : : "memory");
    __asm__ volatile("rep movsb" : "+D"(out), "+S"(from), "+c"(bytes) : : "memory");
    return to;
}

void *memmove(void *to, const void *from, size_t len)
{
    if ((uintptr_t)to - (uintptr_t)from >= len)
        return memcpy(to, from, len);
    while (len--)
        ((volatile char *)to)[len] = ((const char *)from)[len];
    return to;
}

void *memset(void *to, int byte, size_t len)
{
    uint64_t word = (uint8_t)byte * (uint64_t)0x0101010101010101;
    void *out = to;
    size_t words = len / 8, bytes = len % 8;

    __asm__ volatile("rep stosq" : "+D"(out), "+c"(words) : "a"(word) : "memory");
    __asm__ volatile("rep stosb" : "+D"(out), "+c"(bytes) : "a"(word) : "memory");
    return to;
}

int memcmp(const void *a, const void *b, size_t len)
{
    for (const uint8_t *x = a, *y = b; len--; x++, y++)
        if (*x != *y)
            return *x - *y;
    return 0;
}

static int lower_case(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool same_word(const char *a, const char *b)
{
    for (; lower_case(*a) == lower_case(*b); a++, b++)
        if (!*a)
            return true;
    return false;
}

bool starts_with(const char *text, const char *start)
{
    for (; *start && *text == *start; start++)
        text++;
    return !*start;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

char *next_word(char **text)
{
    char *word = *text, *end;

    while (is_blank(*word))
        word++;
    for (end = word; *end && !is_blank(*end);)
        end++;
    *text = *end ? end + 1 : end;
    *end = '\0';
    return word;
}

static unsigned digit_value(char c)
{
    int letter = lower_case(c);

    if (c >= '0' && c <= '9')
        return (unsigned)(c - '0');
    return letter >= 'a' && letter <= 'f' ? (unsigned)(letter - 'a' + 10) : 16;
}

bool parse_digits(const char **text, unsigned base, uint64_t *value)
{
    const char *first = *text;

    for (*value = 0; digit_value(**text) < base; ++*text)
        if (ckd_mul(value, *value, base) || ckd_add(value, *value, digit_value(**text)))
            return false;
    return *text > first;
}

bool parse_number(const char *text, uint64_t *value)
{
    static const char prefixes[] = "kmgt";
    bool hex = text[0] == '0' && lower_case(text[1]) == 'x';
    uint64_t unit = 1;

    text += hex ? 2 : 0;
    if (!parse_digits(&text, hex ? 16 : 10, value))
        return false;
    for (unsigned i = 0; prefixes[i] && unit == 1; i++) {
        if (lower_case(*text) == prefixes[i]) {
            unit <<= 10 * (i + 1);
            text += same_word(text + 1, "ib") ? 2 : 1;
        }
    }
    return (!*text || same_word(text, "b")) && !ckd_mul(value, *value, unit);
}
