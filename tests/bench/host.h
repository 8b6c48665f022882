/* The host's measurements. Those of "malloc" get whichever allocator LD_PRELOAD names. */
#ifndef BENCH_HOST_H
#define BENCH_HOST_H

#include "bench.h"

/* Exits with a message if it cannot be read or is malformed. */
struct trace load_trace(const char *path);
/* Anonymous memory that this process has touched, in bytes. */
size_t resident_bytes(void);

void measure_time(const struct trace *trace, const struct allocator *allocator);
void measure_space(const struct trace *trace, const struct allocator *allocator);
void measure_policy(const struct trace *trace, unsigned policy);
void measure_timeline(const struct trace *trace);
void measure_threads(void);
void measure_experiment(bool of_kmem, const char *which);
bool run_soak(uint64_t operations);

#endif
