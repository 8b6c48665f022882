/* Random calls against a model that knows what each block should hold. It fails by EXPECT. */
#ifndef TESTS_MODEL_H
#define TESTS_MODEL_H

#include "test.h"

#define MODEL_SLOTS 64

struct model {
    struct kmem_heap *heap; /* NULL for the main heap */
    size_t max_size;
    bool may_run_out;
    uint64_t random;
    size_t refusals;
    struct model_block {
        void *p;
        size_t size;
        uint64_t key;
    } blocks[MODEL_SLOTS];
};

/* Any numbers make a valid call. */
void model_call(struct model *model, unsigned call, size_t slot, size_t size, size_t align_bits);
void model_step(struct model *model);
void model_finish(struct model *model);

#endif
