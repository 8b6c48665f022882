/* A grid of characters, in VGA text memory or drawn on the loader's framebuffer. */
#ifndef KERNEL_DISPLAY_H
#define KERNEL_DISPLAY_H

#include <stdint.h>

#define DISPLAY_COLUMNS 80
#define DISPLAY_ROWS    25

/* Takes the loader's two registers. False if it left nothing that can be drawn on. */
bool display_open(uint32_t magic, uint64_t info);
void display_draw(unsigned cell, char c, bool inverse);

#endif
