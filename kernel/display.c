#include "display.h"
#include "font.h"
#include "memory.h"
#include "text.h"

#define MULTIBOOT1_MAGIC 0x2badb002
#define TEXT_MEMORY      0xb8000
#define MAX_PIXEL_SIZE   4
#define MAX_SCALE        3 /* the framebuffer is uncached, so each pixel costs */

enum {
    MB1_HAS_FRAMEBUFFER = 1 << 12,
    MB1_FRAMEBUFFER = 88,
    MB2_END = 0,
    MB2_FRAMEBUFFER = 8,
    TAG_ALIGNMENT = 8,
    DIRECT_COLOUR = 1,
    GREY_ON_BLACK = 0x0700,
    BLACK_ON_GREY = 0x7000
};

/* The same in both versions of Multiboot. */
struct __attribute__((packed)) framebuffer {
    uint64_t address;
    uint32_t pitch, width, height;
    uint8_t bits_per_pixel, type;
};

struct tag {
    uint32_t type, size;
};

static volatile uint16_t *text_cells;
static struct {
    char *start;
    size_t pitch, size; /* in bytes: of a row, and of a pixel */
    unsigned scale;
} pixels;

/* kmem_parse_multiboot has checked the tags' sizes, and has kept their memory from being reused. */
static const struct framebuffer *find_framebuffer(uint32_t magic, uint64_t info)
{
    const char *start = (const char *)(DIRECT_MAP + info);

    if (magic == MULTIBOOT1_MAGIC)
        return *(const uint32_t *)start & MB1_HAS_FRAMEBUFFER
                   ? (const void *)(start + MB1_FRAMEBUFFER)
                   : nullptr;
    for (const struct tag *tag = (const struct tag *)start + 1; tag->type != MB2_END;
         tag += (tag->size + TAG_ALIGNMENT - 1) / TAG_ALIGNMENT)
        if (tag->type == MB2_FRAMEBUFFER)
            return (const void *)(tag + 1);
    return nullptr;
}

static unsigned scale_that_fits(const struct framebuffer *frame)
{
    unsigned scale = MAX_SCALE;

    while (scale * DISPLAY_COLUMNS * GLYPH_WIDTH > frame->width ||
           scale * DISPLAY_ROWS * GLYPH_HEIGHT > frame->height)
        scale--;
    return scale;
}

static bool is_usable(const struct framebuffer *frame)
{
    return frame->type == DIRECT_COLOUR && frame->bits_per_pixel <= 8 * MAX_PIXEL_SIZE &&
           scale_that_fits(frame);
}

static bool open_framebuffer(const struct framebuffer *frame)
{
    size_t len;

    if (!frame || !is_usable(frame))
        return false;
    len = (size_t)frame->pitch * frame->height;
    pixels.start = memory_reach(frame->address, len, KMEM_WRITE | KMEM_UNCACHED);
    pixels.pitch = frame->pitch;
    pixels.size = (frame->bits_per_pixel + 7U) / 8;
    pixels.scale = scale_that_fits(frame);
    memset(pixels.start, 0, len);
    return true;
}

bool display_open(uint32_t magic, uint64_t info)
{
    if (!boot_info.text_screen)
        return open_framebuffer(find_framebuffer(magic, info));
    text_cells = memory_reach(TEXT_MEMORY, KMEM_PAGE, KMEM_WRITE | KMEM_UNCACHED);
    return true;
}

/* All ones is white and all zeros is black, whatever the order and the width of the colours. */
static void draw_glyph(unsigned cell, char c, bool inverse)
{
    size_t dot = pixels.scale * pixels.size, width = GLYPH_WIDTH * dot;
    size_t top = (size_t)(cell / DISPLAY_COLUMNS) * GLYPH_HEIGHT * pixels.scale;
    char *to = pixels.start + top * pixels.pitch + cell % DISPLAY_COLUMNS * width;
    char row[GLYPH_WIDTH * MAX_SCALE * MAX_PIXEL_SIZE];

    for (unsigned y = 0; y < GLYPH_HEIGHT; y++) {
        for (unsigned x = 0; x < GLYPH_WIDTH; x++)
            memset(row + x * dot, font_has_ink(c, x, y) == inverse ? 0 : 0xff, dot);
        for (unsigned copy = 0; copy < pixels.scale; copy++, to += pixels.pitch)
            memcpy(to, row, width);
    }
}

void display_draw(unsigned cell, char c, bool inverse)
{
    if (text_cells)
        text_cells[cell] = (inverse ? BLACK_ON_GREY : GREY_ON_BLACK) | (uint8_t)c;
    else
        draw_glyph(cell, c, inverse);
}
