// SPDX-License-Identifier: GPL-2.0
/*
 * The twin of xdp_drop.bpf.c reads the port without checking that the packet
 * has one, so the verifier refuses it.
 *
 *	perf nee stat --bpf xdp_unchecked.bpf.o --interface lo -- true
 */
#define WITHOUT_BOUNDS_CHECK
#include "xdp_drop.bpf.c"
