/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_ENCLAVE_OPT_IN_H
#define _LWFP_ENCLAVE_OPT_IN_H

#include "types.h"

int lwfp_opt_in_event_init(struct perf_event *event);
void lwfp_opt_in_new_enclave(struct sgx_encl *encl);

#endif /* _LWFP_ENCLAVE_OPT_IN_H */
