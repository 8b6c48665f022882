/* Formatted text through a write callback. */
#ifndef KMEM_TEXT_H
#define KMEM_TEXT_H

#include "base.h"

struct text_sink {
    kmem_write_fn *write;
    void *context;
};

INTERNAL __attribute__((format(printf, 2, 3))) void text_print(const struct text_sink *sink,
                                                               const char *format, ...);
/* Only %s, %p, %lx, %zx and %zu, with no width. Every kernel links reports, so they use this. */
INTERNAL __attribute__((format(printf, 2, 3))) void text_print_words(const struct text_sink *sink,
                                                                     const char *format, ...);

INTERNAL size_t text_length(const char *s);

#endif
