/* Creating, changing and destroying each kind of object, with all that can be checked of it. */
#include "sim.h"

#define SEPARATE_SIZE (96 * KIB)
#define MOST_STAMPS   6

unsigned reports_expected, reports_seen;

static struct {
    struct kmem_pool *pool;
    size_t size, slab_bound;
} pools[POOLS];

static struct kmem_heap *separate;
static alignas(16) char separate_memory[SEPARATE_SIZE];

/* ---- Contents: a few words, at both ends and between ---- */

static bool stamp_at(const struct object *object, size_t number, size_t *offset)
{
    size_t words = object->size / 8;

    *offset = 8 * (number < 3 ? number : number == 3 ? words - 1 : (object->key >> number) % words);
    return number < MOST_STAMPS && *offset + 8 <= object->size;
}

/* A lazy page comes by a fault, which may have to wait for another CPU's. */
static bool reach(const struct object *object, size_t offset, bool write)
{
    char *address = object->address + offset;

    while ((object->flags & KMEM_LAZY) && !is_mapped(address, false)) {
        bool were_on = interrupts_set(false), handled;

        reports_expected++;
        handled = kmem_page_fault((uintptr_t)address, 0);
        reports_expected--;
        interrupts_set(were_on);
        if (!handled)
            return false;
    }
    if (object->kind != SEPARATE)
        user_touches(address, 8, write);
    return true;
}

static uint64_t *word_at(const struct object *object, size_t offset)
{
    return (uint64_t *)(object->address + offset);
}

static void stamp(struct object *object, bool must_be_zero)
{
    bool writable = object->kind != MAPPING || (object->flags & KMEM_WRITE);
    const char *end = object->address + object->size;
    size_t offset;

    object->key = below(~(uint64_t)0) | 1;
    /* The last word then stands where a bare neighbour would have its header. */
    if (sim.forges_headers && (uintptr_t)end % PAGE == 0)
        object->key = forged_header(end) - (object->size - 8);
    for (size_t i = 0; must_be_zero && object->size >= 8 && stamp_at(object, i, &offset); i++)
        if (reach(object, offset, false) && *word_at(object, offset))
            finding("offset %zu of %zu fresh bytes is not zero", offset, object->size);
    for (size_t i = 0; writable && object->size >= 8 && stamp_at(object, i, &offset); i++) {
        writable = reach(object, offset, true);
        if (writable)
            *word_at(object, offset) = object->key + offset;
    }
    object->key = writable ? object->key : 0;
}

static void check_stamps(const struct object *object, size_t kept)
{
    size_t offset;

    for (size_t i = 0; object->key && object->size >= 8 && stamp_at(object, i, &offset); i++)
        if (offset + 8 <= kept && reach(object, offset, false) &&
            *word_at(object, offset) != object->key + offset)
            finding("offset %zu of %zu bytes at %p changed", offset, object->size, object->address);
}

/* ---- The ledger ---- */

static void account(const struct object *object, int change)
{
    size_t slab = object->kind == POOLED ? pools[object->flags].slab_bound : 1;
    uintptr_t start = (uintptr_t)object->address / slab * slab;

    if (object->kind != SEPARATE)
        pin((void *)start, slab > object->size ? slab : object->size, change);
    /* kmem keeps a record of these somewhere. */
    if (object->kind == MAPPING || object->align >= PAGE)
        pin_hidden(2L * change);
}

static void adopt(struct object *object, void *address, bool must_be_zero)
{
    DEMAND(address && (uintptr_t)address % object->align == 0);
    object->address = address;
    if (object->kind != SHRINKABLE)
        account(object, 1);
    if (object->kind != SEPARATE && !(object->flags & KMEM_LAZY)) {
        set_live(address, object->size, true);
        DEMAND(is_mapped(object->address + object->size / 2, false));
    }
    stamp(object, must_be_zero);
}

static void adopt_block(struct object *object, void *address, bool must_be_zero)
{
    size_t asked = object->size;

    if (!must_be_zero)
        object->size = ksize(address);
    /* In haste, a block that has shrunk may stay half full. */
    DEMAND(object->size >= asked);
    DEMAND(object->size <= (has_been_in_haste() ? 2 : 1) * asked + object->align + 96);
    adopt(object, address, must_be_zero);
}

/* ---- Creating ---- */

static void choose_alignment(struct object *object)
{
    object->align = one_in(2) ? PAGE : (size_t)16 << below(one_in(8) ? 13 : 9);
    if (object->align >= PAGE && one_in(2))
        object->size = (object->size / PAGE + 1) * PAGE;
}

static void create_block(struct object *object)
{
    bool zeroed = object->kind == ZEROED || (object->kind == ALIGNED && one_in(3));
    struct call call;
    void *p;

    if (object->kind == ALIGNED)
        choose_alignment(object);
    call_begin(&call, object->size);
    if (object->kind == ALIGNED)
        p = kmem_alloc(object->size, object->align, zeroed ? KMEM_ZERO : 0);
    else if (object->kind == NOT_GROWN)
        p = kmem_alloc(object->size, 16, KMEM_NO_GROW);
    else
        p = zeroed ? kzalloc(object->size) : kmalloc(object->size);
    if (p)
        adopt_block(object, p, zeroed);
    if (p || object->kind == NOT_GROWN)
        call_end(&call);
    else
        call_failed(&call, "kmalloc", object->align);
}

static void create_pooled(struct object *object)
{
    struct call call;
    void *p;

    object->flags = (unsigned)below(POOLS);
    object->size = pools[object->flags].size;
    object->align = 8;
    if (!pools[object->flags].pool)
        return;
    call_begin(&call, 2 * pools[object->flags].slab_bound);
    p = kmem_pool_alloc(pools[object->flags].pool);
    if (p) {
        adopt(object, p, false);
        call_end(&call);
    } else {
        call_failed(&call, "kmem_pool_alloc", 0);
    }
}

static void create_separate(struct object *object)
{
    void *p;

    object->size %= SEPARATE_SIZE / 4;
    object->align = (size_t)16 << below(4);
    task->whole_heap_calls++;
    p = kmem_heap_alloc_aligned(separate, object->size, object->align);
    task->whole_heap_calls--;
    if (p)
        adopt(object, p, false);
}

/* A flag may be refused, but then at once: the shrinkers see to that. */
static bool can_honour(unsigned flags)
{
    if (sim.supply != BY_HOOKS || sim.zeroed)
        return sim.supply >= BY_HOOKS;
    return (!(flags & KMEM_LAZY) || sim.single_cpu) &&
           ((flags & KMEM_WRITE) || (sim.can_protect && sim_may_wait() && !(flags & KMEM_LAZY)));
}

static void create_mapping(struct object *object)
{
    struct call call;
    void *p;

    object->flags = (one_in(5) ? 0U : KMEM_WRITE) | (one_in(2) ? 0U : KMEM_GUARD) |
                    (one_in(5) ? KMEM_LAZY : 0U);
    object->size = (one_in(2) ? 1 + below(4) : object->size / PAGE + 1) * PAGE;
    object->align = PAGE;
    call_begin(&call, object->size);
    p = kmem_map(object->size, object->flags);
    if (p)
        adopt(object, p, true);
    if (p && (object->flags & KMEM_GUARD))
        DEMAND(!is_mapped(object->address - 1, false) &&
               (!pages_go_back() || !is_mapped(object->address + object->size, false)));
    if (p || !can_honour(object->flags))
        call_end(&call);
    else
        call_failed(&call, "kmem_map", 0);
}

static void create_frames(struct object *object)
{
    size_t count = one_in(3) ? 1 + below(4) : 1;
    struct call call;
    uint64_t first;

    if (sim.supply != BY_TABLES)
        return;
    object->size = count * PAGE;
    call_begin(&call, object->size);
    first = count == 1 ? kmem_frame_alloc() : kmem_frames_alloc(count, 0, KMEM_NO_LIMIT);
    for (size_t i = 0; first != KMEM_NO_FRAME && i < count; i++)
        frame_is_reused((first - RAM_START) / PAGE + i);
    if (first != KMEM_NO_FRAME)
        adopt(object, (void *)(ARENA - RAM_START + first), false);
    if (first != KMEM_NO_FRAME || count > 1)
        call_end(&call);
    else
        call_failed(&call, "kmem_frame_alloc", 0);
}

void object_create(struct object *object, enum kind kind, size_t size)
{
    *object = (struct object){.kind = kind, .busy = true, .size = size, .align = 16};
    if (kind == POOLED)
        create_pooled(object);
    else if (kind == SEPARATE)
        create_separate(object);
    else if (kind == MAPPING)
        create_mapping(object);
    else if (kind == FRAMES)
        create_frames(object);
    else
        create_block(object);
    if (!object->address)
        object->kind = NOTHING;
}

/* ---- Changing and destroying ---- */

static void change_protection(struct object *object)
{
    unsigned flags = object->flags ^ KMEM_WRITE;

    if (kmem_protect(object->address, flags & KMEM_WRITE) == KMEM_OK)
        object->flags = flags;
    else if (sim.hooks_fail) /* the hook may also have refused to undo its work */
        return;
    if (!(object->flags & KMEM_LAZY))
        DEMAND(is_mapped(object->address, true) == !!(object->flags & KMEM_WRITE));
}

static void resize_block(struct object *object, size_t size)
{
    struct object old = *object;
    bool in_place = one_in(5);
    struct call call;
    char *p;

    object->align = one_in(2) ? object->align : 16;
    set_live(old.address, old.size, false);
    call_begin(&call, size);
    if (in_place)
        p = kmem_resize(old.address, size) ? old.address : nullptr;
    else
        p = object->align > 16 ? krealloc_aligned(old.address, size, object->align)
                               : krealloc(old.address, size);
    if (!p && size <= old.size)
        finding("shrinking from %zu to %zu failed", old.size, size);
    object->address = p ? p : old.address;
    check_stamps(object, p ? size : old.size);
    object->size = p ? size : old.size;
    /* One that keeps its place keeps its alignment, and any record. */
    object->align = object->address == old.address ? old.align : object->align;
    adopt_block(object, object->address, false);
    account(&old, -1);
    if (p || in_place)
        call_end(&call);
    else
        call_failed(&call, "krealloc", object->align);
}

void object_change(struct object *object, size_t size)
{
    check_stamps(object, object->size);
    if (object->kind == MAPPING)
        change_protection(object);
    else if (object->kind < SHRINKABLE)
        resize_block(object, size + 1);
}

void object_destroy(struct object *object)
{
    uint64_t frame = (uintptr_t)object->address - (ARENA - RAM_START);

    if (object->kind == SHRINKABLE)
        account(object, 1);
    check_stamps(object, object->size);
    if (object->kind != SEPARATE)
        set_live(object->address, object->size, false);
    if (object->kind == POOLED)
        kmem_pool_free(pools[object->flags].pool, object->address);
    else if (object->kind == SEPARATE)
        kmem_heap_free(separate, object->address);
    else if (object->kind == MAPPING)
        DEMAND(kmem_unmap(object->address) == KMEM_OK);
    else if (object->kind == FRAMES && object->size == PAGE)
        kmem_frame_free(frame);
    else if (object->kind == FRAMES)
        kmem_frames_free(frame, object->size / PAGE);
    else if (one_in(4))
        kmem_free_sized(object->address, object->size);
    else
        kfree(object->address);
    account(object, -1);
    object->kind = NOTHING;
}

/* ---- What all objects share ---- */

static void on_report(const struct kmem_report *report)
{
    DEMAND(!holds_the_lock());
    reports_seen++;
    if (!reports_expected)
        finding("a report of kind %d at %#lx: %s", report->kind, report->address, report->detail);
}

void objects_start(void)
{
    static const unsigned policies[] = {KMEM_BINS, KMEM_BINS, KMEM_NEXT_FIT,
                                        KMEM_BEST_FIT | KMEM_DEFERRED};

    kmem_set_report_handler(on_report);
    DEMAND(!kmem_heap_create(&separate, separate_memory, SEPARATE_SIZE, policies[below(4)]));
    for (size_t i = 0; i < POOLS && one_in(2); i++) {
        pools[i].size = spread(1, 200) * 8;
        for (pools[i].slab_bound = PAGE; pools[i].slab_bound < 16 * pools[i].size;)
            pools[i].slab_bound *= 2;
        pools[i].pool = kmem_pool_create("simulated", pools[i].size, 8, nullptr);
        pin_hidden(pools[i].pool ? 2 : 0);
    }
}

void objects_stop(void)
{
    task->whole_heap_calls++;
    DEMAND(kmem_heap_check(separate) == KMEM_OK && !kmem_heap_stats(separate).in_use);
    task->whole_heap_calls--;
    for (size_t i = 0; i < POOLS; i++) {
        DEMAND(!pools[i].pool || !kmem_pool_stats(pools[i].pool).live);
        DEMAND(kmem_pool_destroy(pools[i].pool) == KMEM_OK);
        pin_hidden(pools[i].pool ? -2 : 0);
    }
}

/* One task at a time moves the break, by a stack of leases. `most` 0 gives up all that it can. */
void move_the_break(size_t most)
{
    static struct object leases[40];
    static size_t count;
    static bool busy;
    struct object *top = &leases[count - !!count];
    struct call call;
    char *old;

    if (busy || sim.supply < BY_HOOKS)
        return;
    busy = true;
    if (count && (!most || one_in(3) || count == sizeof leases / sizeof *leases)) {
        check_stamps(top, top->size);
        set_live(top->address, top->size, false);
        if (kmem_brk(top->address) == KMEM_OK)
            account(top, -1), pin_hidden(-2), count--;
        else
            set_live(top->address, top->size, true);
    } else if (most) {
        leases[count] = (struct object){.kind = BLOCK, .size = spread(1, most / 8) * 8, .align = 8};
        call_begin(&call, leases[count].size);
        old = kmem_sbrk((intptr_t)leases[count].size);
        if (old != (void *)-1)
            pin_hidden(2), adopt(&leases[count++], old, true), call_end(&call);
        else if (was_crowded)
            call_end(&call);
        else
            call_failed(&call, "kmem_sbrk", 0);
    }
    busy = false;
}
