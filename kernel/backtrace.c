#include "backtrace.h"
#include "console.h"
#include "memory.h"
#include "text.h"

#define MAX_PRINTED 16

struct stack_frame {
    const struct stack_frame *caller;
    uintptr_t return_address;
};

/* Lines of `nm -n`, each ended by a NUL: sixteen hex digits, the type, and the name. */
extern const char symbols_start[], symbols_end[];
enum {
    NAME_COLUMN = 19
};

static bool is_code(uintptr_t pc)
{
    return pc >= (uintptr_t)image_start && pc < (uintptr_t)text_end;
}

const char *symbol_at(uintptr_t pc, size_t *offset)
{
    const char *name = nullptr;

    for (const char *line = symbols_start; is_code(pc) && line < symbols_end; line++) {
        const char *digits = line;
        uint64_t address;

        if (!parse_digits(&digits, 16, &address) || address > pc)
            break;
        name = line + NAME_COLUMN;
        *offset = pc - address;
        while (*line)
            line++;
    }
    return name;
}

static void print_frame(unsigned depth, uintptr_t pc)
{
    size_t offset = 0;
    const char *name = symbol_at(pc, &offset);

    print("    #%u 0x%lx %s+0x%lx\n", depth, pc, name ? name : "?", offset);
}

void backtrace_print(uintptr_t pc, uintptr_t frame_pointer)
{
    const struct stack_frame *frame = (const struct stack_frame *)frame_pointer;

    print_frame(0, pc);
    for (unsigned depth = 1; depth < MAX_PRINTED; depth++, frame = frame->caller) {
        if ((uintptr_t)frame % 8 || !memory_is_mapped(frame) ||
            !memory_is_mapped(&frame->return_address) || !is_code(frame->return_address))
            break;
        print_frame(depth, frame->return_address - 1); /* inside the call */
    }
}
