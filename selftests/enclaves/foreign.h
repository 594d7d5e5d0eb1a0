/* SPDX-License-Identifier: GPL-2.0 */
/* The inside of an enclave whose calls are numbered as another runtime numbers them. */
#ifndef FOREIGN_H
#define FOREIGN_H

#define VISIBLE		__attribute__((noipa))

/* The enclave defines these. An ecall's result is what RDI holds as it leaves. */
long foreign_ecall(long code, void *argument);
void foreign_exception(unsigned long *gprsgx);

/* Leaves with these in RDI and RSI, and returns the RDI with which the host comes back. */
long foreign_ocall(long code, void *argument);

#endif
