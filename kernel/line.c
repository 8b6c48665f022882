/* A line editor for a VT100: arrows, Home, End, Delete, the usual control keys, and history. */
#include "console.h"
#include "monitor.h"
#include "serial.h"
#include "text.h"

#define HISTORY         16
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define CONTROL(c)      ((c) - '@')

enum {
    KEY_NONE = 0,
    KEY_DELETE = 0x100
};

struct editor {
    char *text;
    size_t len, cursor;
    size_t age; /* of the history line on show; 0 for a new one */
    bool overflowed;
};

static char history[HISTORY][MAX_LINE];
static size_t lines_entered;

static int read_escape(void)
{
    int c = (uint8_t)serial_get(), number = 0;

    if (c != '[' && c != 'O')
        return c;
    while ((c = (uint8_t)serial_get()) >= '0' && c < '@')
        number = number ? number : c;
    switch (c == '~' ? number : c) {
    case 'A':
        return CONTROL('P');
    case 'B':
        return CONTROL('N');
    case 'C':
        return CONTROL('F');
    case 'D':
        return CONTROL('B');
    case 'H':
    case '1':
        return CONTROL('A');
    case 'F':
    case '4':
        return CONTROL('E');
    case '3':
        return KEY_DELETE;
    default:
        return c == '\r' || c == '\n' ? c : KEY_NONE;
    }
}

/* CR, LF and CRLF each end one line. */
static int read_key(void)
{
    static int previous;
    int key = (uint8_t)serial_get();
    bool second_half = key == '\n' && previous == '\r';

    previous = key = key == '\033' ? read_escape() : key;
    if (second_half)
        return KEY_NONE;
    return key == '\r' ? '\n' : key == '\t' ? ' ' : key;
}

static void move_to(struct editor *line, size_t cursor)
{
    for (; line->cursor > cursor; line->cursor--)
        print("\b");
    console_write(line->text + line->cursor, cursor - line->cursor, nullptr);
    line->cursor = cursor;
}

/* Gives the line's length if it has none. After a command, #1 is a block and not a comment. */
static size_t comment_start(const struct editor *line)
{
    bool has_command = false;

    for (size_t at = 0; at < line->len; at++) {
        const char *c = line->text + at;
        bool digit_follows = at + 1 < line->len && c[1] >= '0' && c[1] <= '9';

        if (*c == '#' && !(has_command && digit_follows))
            return at;
        has_command |= *c != ' ';
    }
    return line->len;
}

/* Replaces [from, to), and leaves the cursor after the new text. */
static void replace(struct editor *line, size_t from, size_t to, const char *text, size_t len)
{
    if (line->len - (to - from) + len >= MAX_LINE) {
        line->overflowed |= from <= comment_start(line); /* the end of a comment is no loss */
        return;
    }
    move_to(line, from);
    memmove(line->text + from + len, line->text + to, line->len - to);
    memcpy(line->text + from, text, len);
    line->len += len - (to - from);
    move_to(line, line->len);
    if (len < to - from)
        print("\033[K");
    move_to(line, from + len);
}

static void recall(struct editor *line, size_t age)
{
    const char *text = age ? history[(lines_entered - age) % HISTORY] : "";
    size_t len = 0;

    if (age > lines_entered || age > HISTORY)
        return;
    while (text[len])
        len++;
    replace(line, 0, line->len, text, len);
    line->age = age;
}

static void edit(struct editor *line, int key)
{
    size_t at = line->cursor, before = at - (at > 0), after = at + (at < line->len);
    char c = (char)key;

    if (key == CONTROL('A') || key == CONTROL('E'))
        move_to(line, key == CONTROL('A') ? 0 : line->len);
    else if (key == CONTROL('B') || key == CONTROL('F'))
        move_to(line, key == CONTROL('B') ? before : after);
    else if (key == CONTROL('P') || key == CONTROL('N'))
        recall(line, key == CONTROL('P') ? line->age + 1 : line->age - 1);
    else if (key == '\b' || key == 0x7f)
        replace(line, before, at, "", 0);
    else if (key == KEY_DELETE || key == CONTROL('D'))
        replace(line, at, after, "", 0);
    else if (key == CONTROL('K'))
        replace(line, at, line->len, "", 0);
    else if (key == CONTROL('U') || key == CONTROL('C'))
        replace(line, 0, key == CONTROL('U') ? at : line->len, "", 0);
    else if (key >= ' ')
        replace(line, at, at, &c, 1);
}

/* It may start any line, since files get joined. */
static void drop_byte_order_mark(struct editor *line)
{
    if (line->len == sizeof BYTE_ORDER_MARK - 1 && !memcmp(line->text, BYTE_ORDER_MARK, line->len))
        line->len = line->cursor = 0;
}

bool read_line(char text[MAX_LINE])
{
    struct editor line = {.text = text};

    for (int key; (key = read_key()) != '\n';) {
        if (key == CONTROL('D') && !line.len)
            return false;
        edit(&line, key);
        drop_byte_order_mark(&line);
    }
    print("\n");
    if (line.overflowed) {
        print("a line has at most %d characters\n", MAX_LINE - 1);
        line.len = 0;
    }
    text[line.len] = '\0';
    if (line.len)
        memcpy(history[lines_entered++ % HISTORY], text, MAX_LINE);
    text[comment_start(&line)] = '\0';
    return true;
}
