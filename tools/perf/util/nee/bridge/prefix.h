/* SPDX-License-Identifier: GPL-2.0 */
#ifndef PERF_NEE_BRIDGE_PREFIX_H
#define PERF_NEE_BRIDGE_PREFIX_H

/*
 * The folder that holds perf's bin/, libexec/ and share/: the one above the
 * running binary if perf's scripts are there, or else @configured.
 */
const char *nee_install_prefix(const char *configured);

#endif
