#include "trace.h"
#include <stdckdint.h>

#define MAX_OPERATIONS   ((size_t)1 << 28)
#define REP_HEADER_LINES 4 /* of one number each, in a malloc-lab .rep file */

struct id_entry {
    uint64_t id;
    uint32_t slot;
    bool known, live;
};

struct parser {
    struct trace *trace;
    const char *at, *end;
    struct id_entry *ids;
    size_t id_mask;
    uint32_t *spare_slots;
    size_t spare_count, live_bytes, header_lines;
};

static bool ends_line(char c)
{
    return c == '\n' || c == '\r';
}

/* No more than this many lines hold anything. */
static size_t count_lines(const char *text, size_t len)
{
    size_t lines = 1;

    for (size_t i = 1; i < len; i++)
        lines += ends_line(text[i]) && !ends_line(text[i - 1]);
    return lines < MAX_OPERATIONS ? lines : 0;
}

static size_t id_table_size(size_t lines)
{
    size_t size = 2;

    while (size < lines + lines / 2)
        size *= 2;
    return size;
}

size_t trace_workspace(const char *text, size_t len)
{
    size_t lines = count_lines(text, len);

    return id_table_size(lines) * sizeof(struct id_entry) +
           lines * (2 * sizeof(struct operation) + sizeof(void *) + 2 * sizeof(uint32_t));
}

/* The next character that is not blank; a newline at the end of the text, or of a comment. */
static char peek(struct parser *parser)
{
    while (parser->at < parser->end && (*parser->at == ' ' || *parser->at == '\t'))
        parser->at++;
    if (parser->at < parser->end && *parser->at == '#')
        while (parser->at < parser->end && !ends_line(*parser->at))
            parser->at++;
    return (char)(parser->at < parser->end ? *parser->at : '\n');
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool read_number(struct parser *parser, uint64_t *value)
{
    if (!is_digit(peek(parser)))
        return false;
    for (*value = 0; parser->at < parser->end && is_digit(*parser->at); parser->at++)
        if (ckd_mul(value, *value, 10) || ckd_add(value, *value, *parser->at - '0'))
            return false;
    return true;
}

static struct id_entry *find_id(const struct parser *parser, uint64_t id)
{
    size_t index = (id ^ id >> 32) * 0x9e3779b97f4a7c15 >> 32 & parser->id_mask;

    while (parser->ids[index].known && parser->ids[index].id != id)
        index = (index + 1) & parser->id_mask;
    return &parser->ids[index];
}

static const char *add_operation(struct parser *parser, enum operation_kind kind, uint64_t id,
                                 uint32_t size)
{
    struct trace *trace = parser->trace;
    struct id_entry *entry = find_id(parser, id);

    if (entry->live == (kind == ALLOCATE))
        return entry->live ? "this ID is already live" : "this ID is not live";
    if (kind == ALLOCATE)
        entry->slot = parser->spare_count ? parser->spare_slots[--parser->spare_count]
                                          : (uint32_t)trace->slots++;
    if (kind == RELEASE)
        parser->spare_slots[parser->spare_count++] = entry->slot;
    *entry = (struct id_entry){id, entry->slot, true, kind != RELEASE};
    parser->live_bytes += (size_t)size - trace->sizes[entry->slot];
    trace->sizes[entry->slot] = size;
    if (parser->live_bytes > trace->peak_live)
        trace->peak_live = parser->live_bytes;
    trace->operations[trace->count++] =
        (struct operation){kind & 3U, entry->slot & 0x3fffffff, size};
    return nullptr;
}

static const char *parse_line(struct parser *parser)
{
    char first = peek(parser), letter = (char)(first | 0x20);
    uint64_t id, size = 0;

    if (ends_line(first))
        return nullptr;
    if (!parser->trace->count && parser->header_lines++ < REP_HEADER_LINES &&
        read_number(parser, &id))
        return ends_line(peek(parser)) ? nullptr : "expected a, r or f";
    if (letter != 'a' && letter != 'r' && letter != 'f')
        return first < ' ' || first > '~'
                   ? "this is not plain ASCII text: is it UTF-16, or compressed?"
                   : "expected a, r or f";
    parser->at++;
    if (!read_number(parser, &id))
        return "expected an ID: decimal digits, below 2^64";
    if (letter != 'f' && (!read_number(parser, &size) || size > UINT32_MAX))
        return "expected a size: decimal digits, below 4 GiB";
    if (!ends_line(peek(parser)))
        return "there is more on the line than the operation";
    return add_operation(parser,
                         letter == 'a'   ? ALLOCATE
                         : letter == 'r' ? RESIZE
                                         : RELEASE,
                         id, (uint32_t)size);
}

/* Frees what is left, in the order of the slots. */
static void add_cleanup(const struct parser *parser)
{
    struct trace *trace = parser->trace;

    for (size_t slot = 0; slot < trace->slots; slot++)
        trace->sizes[slot] = 1;
    for (size_t i = 0; i < parser->spare_count; i++)
        trace->sizes[parser->spare_slots[i]] = 0;
    trace->count_with_cleanup = trace->count;
    for (uint32_t slot = 0; slot < trace->slots; slot++) {
        if (trace->sizes[slot])
            trace->operations[trace->count_with_cleanup++] =
                (struct operation){RELEASE, slot & 0x3fffffff, 0};
        trace->sizes[slot] = 0;
    }
}

bool trace_parse(struct trace *trace, const char *text, size_t len, void *workspace)
{
    size_t lines = count_lines(text, len);
    struct parser parser = {trace,   text, text + len, workspace, id_table_size(lines) - 1,
                            nullptr, 0,    0,          0};

    *trace = (struct trace){.operations = (struct operation *)(parser.ids + parser.id_mask + 1),
                            .error_line = 1};
    trace->blocks = (void **)(trace->operations + 2 * lines);
    trace->sizes = (uint32_t *)(trace->blocks + lines);
    parser.spare_slots = trace->sizes + lines;
    trace->error = lines ? nullptr : "a trace has fewer than 2^28 lines";

    if (len >= 3 && text[0] == '\xef' && text[1] == '\xbb' && text[2] == '\xbf')
        parser.at += 3; /* a byte-order mark */
    while (!trace->error && parser.at < parser.end && !(trace->error = parse_line(&parser))) {
        parser.at += parser.end - parser.at > 1 && parser.at[0] == '\r' && parser.at[1] == '\n';
        parser.at += parser.at < parser.end;
        trace->error_line += parser.at < parser.end;
    }
    if (!trace->error && !trace->count)
        trace->error = "the trace has no operations";
    if (!trace->error)
        add_cleanup(&parser);
    return !trace->error;
}

bool trace_replay(const struct trace *trace, const struct allocator *allocator, size_t from,
                  size_t to)
{
    const struct operation *end = trace->operations + to;
    const struct allocator calls = *allocator;
    void **blocks = trace->blocks;

    for (const struct operation *each = trace->operations + from; each < end; each++) {
        struct operation operation = *each;
        void **block = &blocks[operation.slot];

        if (operation.kind == RELEASE) {
            calls.release(*block);
            continue;
        }
        *block = operation.kind == ALLOCATE ? calls.allocate(operation.size)
                                            : calls.resize(*block, operation.size);
        if (operation.size && !*block)
            return false;
        if (operation.size)
            *(volatile char *)*block = 1;
    }
    return true;
}
