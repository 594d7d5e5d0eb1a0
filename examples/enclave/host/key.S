/* SPDX-License-Identifier: GPL-2.0 */
/* The signing key, which the build has just made. */

	.section .rodata
	.globl	enclave_key_pem
enclave_key_pem:
	.incbin	"key.pem"
	.byte	0

	.section .note.GNU-stack, "", @progbits
