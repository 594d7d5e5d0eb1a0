/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_SITE_H
#define _LWFP_SITE_H

#include "types.h"

int lwfp_site_add(struct lwfp_space *space, struct lwfp_set *set, const struct lwfp_site *site);
int lwfp_site_remove(struct lwfp_space *space, struct lwfp_set *set, const struct lwfp_site *site);

#endif /* _LWFP_SITE_H */
