/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_ENCLAVE_HIT_H
#define _LWFP_ENCLAVE_HIT_H

#include "types.h"

bool lwfp_enclave_hit(struct pt_regs *regs, int trapnr);
void lwfp_count_source(enum lwfp_source source);
void lwfp_count_aex(struct pt_regs *regs);

#endif /* _LWFP_ENCLAVE_HIT_H */
