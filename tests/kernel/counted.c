/* For `make coverage`: before the kernel powers off, sends gcov's counts to QEMU's debug console.
 */
#include "console.h"
#include "x86.h"

#define DEBUG_CONSOLE 0xe9

struct gcov_info;

/* The linker's names, and libgcov's. */
extern const struct gcov_info *const __start_gcov_info[];
void __real_power_off(bool success);
void __wrap_power_off(bool success);
void __gcov_info_to_gcda(const struct gcov_info *info, void (*name)(const char *, void *),
                         void (*write)(const void *, unsigned, void *),
                         void *(*allocate)(unsigned, void *), void *context);

/* libgcov calls it. */
size_t strlen(const char *text)
{
    size_t len = 0;

    while (text[len])
        len++;
    return len;
}

static void ignore_name(const char *, void *)
{
}

static void send_counts(const void *bytes, unsigned len, void *)
{
    for (unsigned i = 0; i < len; i++)
        port_write(DEBUG_CONSOLE, ((const uint8_t *)bytes)[i]);
}

void __wrap_power_off(bool success)
{
    interrupts_set(false);
    __gcov_info_to_gcda(__start_gcov_info[0], ignore_name, send_counts, nullptr, nullptr);
    __real_power_off(success);
}
