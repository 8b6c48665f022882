#include "model.h"

enum {
    PLAIN,
    ZEROED,
    ALIGNED,
    NO_GROW,
    FREE,
    SIZED_FREE,
    REALLOC,
    ALIGNED_REALLOC,
    RESIZE,
    CALLS
};

static void adopt(struct model *model, struct model_block *block, void *p, size_t size,
                  size_t align)
{
    size_t usable = model->heap ? kmem_heap_size(model->heap, p) : ksize(p);

    EXPECT(((uintptr_t)p & ((align - 1) | 15)) == 0 && usable >= size);
    *block = (struct model_block){p, usable, model->random ^ (uintptr_t)block};
    pattern_fill(p, usable, block->key);
}

static void note_refusal(struct model *model)
{
    EXPECT(model->may_run_out);
    model->refusals++;
}

static void create(struct model *model, struct model_block *block, unsigned call, size_t size,
                   size_t align)
{
    void *p;

    if (model->heap && call == ALIGNED)
        p = kmem_heap_alloc_aligned(model->heap, size, align);
    else if (model->heap)
        p = kmem_heap_alloc(model->heap, size);
    else if (call == ALIGNED)
        p = kmalloc_aligned(size, align);
    else if (call == NO_GROW)
        p = kmem_alloc(size, 1, KMEM_NO_GROW);
    else
        p = call == ZEROED ? kzalloc(size) : kmalloc(size);

    if (p && call == ZEROED && !model->heap)
        EXPECT(all_bytes_are(p, size, 0));
    if (p)
        adopt(model, block, p, size, call == ALIGNED ? align : 1);
    else if (call != NO_GROW)
        note_refusal(model);
}

static void destroy(struct model *model, struct model_block *block, bool sized)
{
    EXPECT(pattern_holds(block->p, block->size, block->key));
    if (model->heap)
        kmem_heap_free(model->heap, block->p);
    else if (sized)
        kmem_free_sized(block->p, block->size);
    else
        kfree(block->p);
    *block = (struct model_block){nullptr, 0, 0};
}

static void change(struct model *model, struct model_block *block, unsigned call, size_t size,
                   size_t align)
{
    void *p;

    align = call == ALIGNED_REALLOC && !model->heap ? align : 1;
    if (model->heap)
        p = kmem_heap_realloc(model->heap, block->p, size);
    else if (call == RESIZE)
        p = kmem_resize(block->p, size) ? block->p : nullptr;
    else
        p = call == REALLOC ? krealloc(block->p, size) : krealloc_aligned(block->p, size, align);

    EXPECT(pattern_survives(p ? p : block->p, block->size, p ? size : block->size, block->key));
    EXPECT(p || size > block->size || (uintptr_t)block->p % align);
    if (p)
        adopt(model, block, p, size, align);
    else if (call != RESIZE)
        note_refusal(model);
}

void model_call(struct model *model, unsigned call, size_t slot, size_t size, size_t align_bits)
{
    struct model_block *block = &model->blocks[slot % MODEL_SLOTS];
    size_t align = (size_t)1 << align_bits % 14;

    call %= CALLS;
    if (block->p && call >= REALLOC)
        change(model, block, call, size + 1, align);
    else if (block->p)
        destroy(model, block, call == SIZED_FREE);
    else
        create(model, block, call, size, align);
}

void model_step(struct model *model)
{
    uint64_t choices = random_below(&model->random, UINT32_MAX);
    size_t max = choices >> 24 < 8 || model->max_size < 512 ? model->max_size : 512;

    model_call(model, choices & 0xff, choices >> 8, random_size(&model->random, max),
               choices >> 16 & 0xff);
}

void model_finish(struct model *model)
{
    for (size_t slot = 0; slot < MODEL_SLOTS; slot++)
        if (model->blocks[slot].p)
            destroy(model, &model->blocks[slot], false);
}
