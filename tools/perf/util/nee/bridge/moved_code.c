// SPDX-License-Identifier: GPL-2.0
#include "moved_code.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CODE_SUFFIX ".code"

static char recording[PATH_MAX];

void nee_note_recording(const char *path)
{
	if (!path || !realpath(path, recording))
		*recording = '\0';
}

static const char *slash_before(const char *path, const char *end)
{
	return end ? memrchr(path, '/', end - path) : NULL;
}

static char *existing(int length, const char *middle, const char *rest)
{
	char *path;

	if (asprintf(&path, "%.*s%s%s", length, recording, middle, rest) < 0)
		return NULL;
	if (!access(path, F_OK))
		return path;
	free(path);
	return NULL;
}

char *nee_find_moved_code(const char *path)
{
	const char *folder = slash_before(path, strrchr(path, '/'));
	const char *store = slash_before(path, folder);
	const int suffix = strlen(CODE_SUFFIX);

	if (!*recording || !store || folder - store <= suffix ||
	    strncmp(folder - suffix, CODE_SUFFIX, suffix) || !access(path, F_OK))
		return NULL;
	/* The store may have been renamed with the recording, or have kept its name. */
	return existing(strlen(recording), CODE_SUFFIX, folder) ?:
	       existing(strrchr(recording, '/') - recording, "", store);
}
