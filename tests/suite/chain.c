#include "chain.h"

size_t chain_grow(void **chain, size_t size, size_t count)
{
    size_t got = 0;

    for (void **link; got < count && (link = kmalloc(size)); got++) {
        *link = *chain;
        *chain = link;
    }
    return got;
}

void chain_free(void **chain)
{
    for (void **link; (link = *chain); kfree(link))
        *chain = *link;
}
