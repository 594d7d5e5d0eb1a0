/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LWFP_HARNESS_H
#define LWFP_HARNESS_H

#include <kselftest_harness.h>

/* A debug kernel, emulated on a busy host, is a thousand times slower than usual. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT	1800
#define SOAK_TIMEOUT		7200

#endif /* LWFP_HARNESS_H */
