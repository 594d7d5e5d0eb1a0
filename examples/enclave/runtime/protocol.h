/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the host library and the runtime agree on.
 *
 * A thread's pages are, upwards: a gap, the stack, the thread page (the base of
 * FS and GS), the TCS and the SSA frames.
 *
 * In both directions RDI holds the number of a call and RSI its argument, or
 * ENCLAVE_RETURN and the result of the other side's call.
 */
#ifndef ENCLAVE_PROTOCOL_H
#define ENCLAVE_PROTOCOL_H

#define ENCLAVE_PAGE		4096
#define ENCLAVE_RETURN		(-1)

/* Words of the thread page. The host library fills in the first. */
#define THREAD_SSA_FRAME_SIZE	0
#define THREAD_ECALL		8
#define THREAD_OCALL		16

#endif
