/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_CLAIM_H
#define _LWFP_CLAIM_H

#include "types.h"

int lwfp_charge(struct lwfp_set *set, long sites);
void lwfp_uncharge(struct lwfp_set *set, long sites);

struct lwfp_binding *lwfp_binding_find(struct lwfp_space *space, struct lwfp_set *set);
struct lwfp_claim *lwfp_claim_find(struct lwfp_probe *probe, const struct lwfp_set *set);
struct lwfp_claim *lwfp_claim_add(struct lwfp_space *space, struct lwfp_probe *probe,
				  struct lwfp_set *set, const struct lwfp_site *site);
void lwfp_claim_drop(struct lwfp_space *space, struct lwfp_claim *claim, enum lwfp_fate fate);
struct lwfp_site lwfp_claim_site(const struct lwfp_claim *claim);

#endif /* _LWFP_CLAIM_H */
