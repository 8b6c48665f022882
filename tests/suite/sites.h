/* Calls from known places, so that a test can tell whether a report names the right line. */
#ifndef TESTS_SITES_H
#define TESTS_SITES_H

#include "test.h"

#define SITE_SPAN 256 /* each of these is aligned to it, and is shorter */

void *allocating_site(size_t size);
void *other_allocating_site(size_t size);
void freeing_site(void *p);
void faulty_site(void *p);
void *faulty_realloc_site(void *p, size_t size);
void faulty_sized_site(void *p, size_t size);

#define NAMES(trace, site) ((trace).pc[0] - (uintptr_t)(site) < SITE_SPAN)

/* Takes the one report, and checks its kind, its address and where it was found. */
#define CHECK_REPORT(report, wanted_kind, wanted_address, site)                                    \
    do {                                                                                           \
        (report) = take_report(wanted_kind);                                                       \
        CHECK_EQ((report)->address, wanted_address);                                               \
        CHECK(NAMES((report)->here, site));                                                        \
    } while (0)

#endif
