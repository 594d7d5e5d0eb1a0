/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The inside of an enclave, for C, C++ or Rust. There is no C library beyond
 * memcpy(), memmove(), memset() and memcmp(), no thread-local storage, and no
 * static constructor is run. It is for trying tools on: it trusts its host.
 */
#ifndef ENCLAVE_RUNTIME_H
#define ENCLAVE_RUNTIME_H

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The enclave defines this; each ecall runs it. @interrupted is NULL, unless the
 * thread's last ecall has an exception pending: then it is that frame's GPRSGX.
 */
long enclave_main(long ecall, void *argument, unsigned long *interrupted);

/* Leaves the enclave, runs the host's handler and returns its result. */
long enclave_ocall(long ocall, void *argument);

#ifdef __cplusplus
}
#endif

#endif
