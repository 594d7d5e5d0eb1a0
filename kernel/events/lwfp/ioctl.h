/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _LWFP_IOCTL_H
#define _LWFP_IOCTL_H

#include "types.h"

long lwfp_set_ioctl(struct lwfp_set *set, unsigned int cmd, void __user *request);

#endif /* _LWFP_IOCTL_H */
