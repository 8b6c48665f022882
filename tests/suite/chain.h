/* Blocks linked through their first word. The promises use these too. */
#ifndef TESTS_CHAIN_H
#define TESTS_CHAIN_H

#include <kmem.h>

/* Takes up to `count`, and returns how many it got. */
size_t chain_grow(void **chain, size_t size, size_t count);
void chain_free(void **chain);

#endif
