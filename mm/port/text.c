/* Just enough of printf. A short line reaches the callback in one piece. */
#include "text.h"

struct text_buffer {
    struct text_sink sink;
    size_t len;
    char bytes[128];
    char digits[24]; /* of the number in hand, at its end */
};

struct text_field {
    size_t width, precision;
    bool left, zeros, wide;
};

OUT_OF_LINE size_t text_length(const char *s)
{
    const volatile char *end = s; /* volatile, or this becomes a call to strlen */

    while (*end)
        end++;
    return (size_t)(end - s);
}

HOT_INLINE void text_begin(struct text_buffer *buffer, kmem_write_fn *write, void *context)
{
    buffer->sink.write = write;
    buffer->sink.context = context;
    buffer->len = 0;
}

SELDOM static void text_flush(struct text_buffer *buffer)
{
    if (buffer->len)
        buffer->sink.write(buffer->bytes, buffer->len, buffer->sink.context);
    buffer->len = 0;
}

SELDOM static void text_put(struct text_buffer *buffer, char c)
{
    if (buffer->len == sizeof buffer->bytes)
        text_flush(buffer);
    buffer->bytes[buffer->len++] = c;
}

SELDOM static void text_put_field(struct text_buffer *buffer, const struct text_field *field,
                                  const char *s, size_t len)
{
    for (size_t i = len; !field->left && i < field->width; i++)
        text_put(buffer, field->zeros ? '0' : ' ');
    for (size_t i = 0; i < len; i++)
        text_put(buffer, s[i]);
    for (size_t i = len; field->left && i < field->width; i++)
        text_put(buffer, ' ');
}

SELDOM static char *text_spell(struct text_buffer *buffer, char conversion, uint64_t n)
{
    char *first = buffer->digits + sizeof buffer->digits;
    unsigned base = conversion == 'x' || conversion == 'p' ? 16 : 10;

    *--first = 0;
    do
        *--first = "0123456789abcdef"[n % base];
    while (n /= base);
    if (conversion == 'p') {
        *--first = 'x';
        *--first = '0';
    }
    return first;
}

SELDOM static void text_put_number(struct text_buffer *buffer, const struct text_field *field,
                                   char conversion, uint64_t n)
{
    bool negative = conversion == 'd' && (field->wide ? (int64_t)n < 0 : (int32_t)n < 0);
    char *first;

    if (negative)
        n = field->wide ? -n : (uint32_t)-n;
    first = text_spell(buffer, conversion, n);
    if (negative)
        *--first = '-';
    text_put_field(buffer, field, first, text_length(first));
}

SELDOM void kmem_format(kmem_write_fn *write, void *context, const char *format, va_list args)
{
    struct text_buffer buffer;

    text_begin(&buffer, write, context);
    for (const char *f = format; *f; f++) {
        struct text_field field;

        fill_bytes(&field, 0, sizeof field);
        field.precision = NO_SIZE;
        if (*f != '%' || *++f == '%') {
            text_put(&buffer, *f);
            continue;
        }
        f += field.left = *f == '-';
        field.zeros = *f == '0';
        for (; *f >= '0' && *f <= '9'; f++)
            field.width = field.width * 10 + (size_t)(*f - '0');
        if (f[0] == '.' && f[1] == '*') {
            field.precision = (size_t)__builtin_va_arg(args, int);
            f += 2;
        }
        for (; *f == 'l' || *f == 'z'; f++)
            field.wide = true;
        if (!*f)
            break;

        if (*f == 's') {
            const char *s = __builtin_va_arg(args, const char *);
            size_t len = 0;

            while (len < field.precision && s[len])
                len++;
            text_put_field(&buffer, &field, s, len);
        } else if (*f == 'c') {
            text_put(&buffer, (char)__builtin_va_arg(args, int));
        } else if (field.wide || *f == 'p') {
            text_put_number(&buffer, &field, *f, __builtin_va_arg(args, uint64_t));
        } else {
            text_put_number(&buffer, &field, *f, __builtin_va_arg(args, unsigned));
        }
    }
    text_flush(&buffer);
}

SELDOM void text_print(const struct text_sink *sink, const char *format, ...)
{
    va_list args;

    __builtin_va_start(args, format);
    kmem_format(sink->write, sink->context, format, args);
    __builtin_va_end(args);
}

SELDOM void text_print_words(const struct text_sink *sink, const char *format, ...)
{
    struct text_buffer buffer;
    va_list args;

    text_begin(&buffer, sink->write, sink->context);
    __builtin_va_start(args, format);
    for (const char *f = format; *f; f++) {
        const char *s;

        if (*f != '%') {
            text_put(&buffer, *f);
            continue;
        }
        if (*++f != 's' && *f != 'p')
            f++; /* past the l or z */
        s = __builtin_va_arg(args, const char *);
        if (*f != 's')
            s = text_spell(&buffer, *f, (uintptr_t)s);
        while (*s)
            text_put(&buffer, *s++);
    }
    __builtin_va_end(args);
    text_flush(&buffer);
}
