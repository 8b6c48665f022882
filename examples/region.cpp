// Height 1, in C++: some memory, one call, and every form of new and delete.
#include "common/example.h"
#include <kmem.h>
#include <new>

// NOLINTNEXTLINE(*std-namespace-modification,cert-dcl58-cpp): a kernel is its own C++ runtime
const std::nothrow_t std::nothrow{};

// With no exceptions to throw, a plain new that fails has to stop the kernel.
static void *or_stop(void *p)
{
    if (!p)
        __builtin_trap();
    return p;
}

using std::align_val_t;
using std::nothrow_t;

// clang-format off
void *operator new(size_t n) { return or_stop(kmalloc(n)); }
void *operator new[](size_t n) { return or_stop(kmalloc(n)); }
void *operator new(size_t n, align_val_t a) { return or_stop(kmalloc_aligned(n, size_t(a))); }
void *operator new[](size_t n, align_val_t a) { return or_stop(kmalloc_aligned(n, size_t(a))); }
void *operator new(size_t n, const nothrow_t &) noexcept { return kmalloc(n); }
void *operator new[](size_t n, const nothrow_t &) noexcept { return kmalloc(n); }
void *operator new(size_t n, align_val_t a, const nothrow_t &) noexcept { return kmalloc_aligned(n, size_t(a)); }
void *operator new[](size_t n, align_val_t a, const nothrow_t &) noexcept { return kmalloc_aligned(n, size_t(a)); }

void operator delete(void *p) noexcept { kfree(p); }
void operator delete[](void *p) noexcept { kfree(p); }
void operator delete(void *p, align_val_t) noexcept { kfree(p); }
void operator delete[](void *p, align_val_t) noexcept { kfree(p); }
void operator delete(void *p, size_t n) noexcept { kmem_free_sized(p, n); }
void operator delete[](void *p, size_t n) noexcept { kmem_free_sized(p, n); }
void operator delete(void *p, size_t n, align_val_t) noexcept { kmem_free_sized(p, n); }
void operator delete[](void *p, size_t n, align_val_t) noexcept { kmem_free_sized(p, n); }
void operator delete(void *p, const nothrow_t &) noexcept { kfree(p); }
void operator delete[](void *p, const nothrow_t &) noexcept { kfree(p); }
void operator delete(void *p, align_val_t, const nothrow_t &) noexcept { kfree(p); }
void operator delete[](void *p, align_val_t, const nothrow_t &) noexcept { kfree(p); }
// clang-format on

static int alive;

template <size_t alignment> struct alignas(alignment) Counted {
    Counted()
    {
        alive++;
    }
    ~Counted()
    {
        alive--;
    }
};

template <typename T> static void use_every_form()
{
    T *one = new T, *many = new T[10];
    T *maybe = new (std::nothrow) T, *maybe_many = new (std::nothrow) T[10];
    uintptr_t all = uintptr_t(one) | uintptr_t(many) | uintptr_t(maybe) | uintptr_t(maybe_many);

    expect(alive == 22 && all % alignof(T) == 0, "new constructs aligned objects");
    expect(!new (std::nothrow) T[1 << 20], "nothrow new gives null when memory is gone");
    delete one;
    delete[] many;
    delete maybe;
    delete[] maybe_many;
}

static char memory[1 << 20];

void example_main(uint32_t, uint32_t)
{
    expect(!kmalloc(1), "kmalloc gives NULL before there is memory");
    expect(kmem_add_region(memory, sizeof memory) == KMEM_OK, "one call sets kmem up");

    use_every_form<Counted<16>>();
    use_every_form<Counted<256>>();
    expect(alive == 0 && kmem_count_live().blocks == 0, "delete frees them all");
}
