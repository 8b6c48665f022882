/* The VGA text screen: 80 by 25, scrolling, with escape sequences left out. */
#include "console.h"
#include "text.h"

enum {
    COLUMNS = 80,
    CELLS = COLUMNS * 25,
    GREY = 0x0700
};

static size_t cursor;
static bool in_escape;

static void blank_from(uint16_t *cells, size_t first)
{
    for (size_t i = first; i < CELLS; i++)
        cells[i] = GREY | ' ';
    cursor = first;
}

void screen_clear(uint16_t *cells)
{
    blank_from(cells, 0);
}

void screen_put(uint16_t *cells, char c)
{
    if (in_escape || c == '\033')
        in_escape = c < '@' || c == '[';
    else if (c == '\n')
        cursor += COLUMNS - cursor % COLUMNS;
    else if (c == '\r')
        cursor -= cursor % COLUMNS;
    else if (c == '\b')
        cursor -= cursor > 0;
    else
        cells[cursor++] = GREY | (uint8_t)c;

    if (cursor == CELLS) {
        memmove(cells, cells + COLUMNS, (CELLS - COLUMNS) * sizeof *cells);
        blank_from(cells, CELLS - COLUMNS);
    }
}
