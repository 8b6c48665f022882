/* The input is physical memory, with the boot information at 0. */
#include "../../mm/hosted/hosted.c"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

static void require_inside(const char *p, size_t size, const uint8_t *data, size_t len)
{
    if (size && (p < (const char *)data || p + size > (const char *)data + len))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    static const uint32_t magics[] = {MULTIBOOT1_MAGIC, MULTIBOOT2_MAGIC};
    static struct kmem_boot_info info;

    for (size_t i = 0; i < LENGTH_OF(magics); i++) {
        if (kmem_parse_multiboot(&info, magics[i], 0, (uintptr_t)data, len))
            continue;
        if (info.range_count >= KMEM_BOOT_RANGES)
            abort();
        require_inside(info.command_line, strlen(info.command_line), data, len);
        require_inside(info.loader, strlen(info.loader), data, len);
        for (const struct kmem_module *each = info.modules; each < info.modules + info.module_count;
             each++) {
            require_inside(each->data, each->size, data, len);
            require_inside(each->name, strlen(each->name), data, len);
        }
    }
    return 0;
}
