/* The ring-3 program. Its malloc is kmem, on top of brk. */
#include "syscalls.h"
#include <kmem.h>

#define GROWTH ((size_t)64 << 10)
#define NODES  2000

struct node {
    struct node *next;
    size_t value;
    char padding[200];
};

void user_main(void);

static void expect(bool condition, const char *what)
{
    for (const char *c = condition ? "ok: " : "FAILED: "; *c; c++)
        system_call(SYS_PUT, (uint8_t)*c);
    while (*what)
        system_call(SYS_PUT, (uint8_t)*what++);
    system_call(SYS_PUT, '\n');
    if (!condition)
        system_call(SYS_EXIT, 1);
}

/* Each piece of the break joins the one before it. */
static void *allocate(size_t size)
{
    void *block = kmalloc(size);
    uintptr_t start, end;

    if (block || size > KMEM_MAX_SIZE)
        return block;
    start = system_call(SYS_BRK, 0);
    end = start + (size / GROWTH + 2) * GROWTH;
    if (system_call(SYS_BRK, end) != end)
        return nullptr;
    return kmem_add_region((void *)start, end - start) ? nullptr : kmalloc(size);
}

static struct node *make_list(size_t value)
{
    struct node *list = nullptr;

    for (size_t i = 0; i < NODES; i++) {
        struct node *node = allocate(sizeof *node);

        if (!node)
            return list;
        node->next = list;
        node->value = value;
        list = node;
    }
    return list;
}

/* Returns how many nodes held `old`. */
static size_t rewrite(struct node *list, size_t old, size_t value)
{
    size_t count = 0;

    for (; list; list->value = value, list = list->next)
        count += list->value == old;
    return count;
}

static void free_list(struct node *list)
{
    for (struct node *next; list; list = next) {
        next = list->next;
        kfree(list);
    }
}

/* The parent runs to its end first, so the child would see any write that leaked. */
void user_main(void)
{
    struct node *list = make_list(7);
    uintptr_t parent;

    expect(rewrite(list, 7, 7) == NODES, "kmem is the program's malloc");
    expect(!allocate((size_t)32 << 30), "brk refuses more than there is");
    parent = system_call(SYS_FORK, 0);
    expect(parent <= 1 && rewrite(list, 7, parent) == NODES,
           parent ? "the parent rewrites its list" : "the child still has the old one");
    free_list(list);
    expect(rewrite(make_list(8), 8, 9) == NODES && !kmem_check(), "its heap is sound");
    system_call(SYS_EXIT, 0);
}
