/* The parts of the monitor. */
#ifndef KERNEL_MONITOR_H
#define KERNEL_MONITOR_H

#define MAX_LINE 200

/* Gives the line without its comment. False at Ctrl-D on an empty line. */
bool read_line(char text[MAX_LINE]);
/* Lists the demos if none has this name. */
void demo_run(const char *name);

#endif
