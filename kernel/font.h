/* Letters for a framebuffer. */
#ifndef KERNEL_FONT_H
#define KERNEL_FONT_H

/* With the gaps between letters and between lines. */
#define GLYPH_WIDTH  6
#define GLYPH_HEIGHT 10

bool font_has_ink(char c, unsigned x, unsigned y);

#endif
