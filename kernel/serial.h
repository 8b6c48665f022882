/* A 16550 at COM1, which may be missing or stuck. */
#ifndef KERNEL_SERIAL_H
#define KERNEL_SERIAL_H

void serial_init(void);
bool serial_is_present(void);
/* A newline goes out as CR LF. A byte that the port does not take in time is lost. */
void serial_put(char c);
/* Waits until the last byte has left. */
void serial_drain(void);
/* Waits for a byte, for as long as it takes. */
char serial_get(void);

#endif
