/* The command line. */
#ifndef KERNEL_OPTIONS_H
#define KERNEL_OPTIONS_H

#include <stdint.h>

struct options {
    const char *filter, *bench, *crash;
    uint64_t seed;
    bool monitor, record;
};

/* Ends the run with a message at a word that it does not understand. */
struct options options_parse(const char *command_line, const char *loader);

#endif
