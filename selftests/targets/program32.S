/* SPDX-License-Identifier: GPL-2.0 */
/* A 32-bit program that calls FUNCTION once, and needs no 32-bit C library. */
	.text
	.type	FUNCTION, @function
FUNCTION:
	ret
	.size	FUNCTION, . - FUNCTION

	.globl	_start
_start:
	call	FUNCTION
	mov	$1, %eax	/* exit */
	xor	%ebx, %ebx
	int	$0x80

	.section .note.GNU-stack, "", @progbits
