// SPDX-License-Identifier: GPL-2.0
#include "prefix.h"

#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char *nee_install_prefix(const char *configured)
{
	static char binary[PATH_MAX];
	char scripts[PATH_MAX + 32];
	const char *prefix;

	if (!realpath("/proc/self/exe", binary))
		return configured;
	prefix = dirname(dirname(binary));
	snprintf(scripts, sizeof(scripts), "%s/libexec/perf-core", prefix);
	return access(scripts, X_OK) ? configured : prefix;
}
