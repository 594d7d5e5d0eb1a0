/* SPDX-License-Identifier: GPL-2.0 */
/*
 * In a finished recording, the raw data of a probe's sample is its arguments: a
 * JSON object with no control character, padded with spaces. This is for perf script.
 */
#ifndef PERF_NEE_BRIDGE_ARGUMENTS_H
#define PERF_NEE_BRIDGE_ARGUMENTS_H

#include <stddef.h>
#include <stdio.h>

/* Without the padding. Zero for any other raw data. */
static inline size_t nee_arguments_length(const void *raw, size_t size)
{
	const unsigned char *text = (const unsigned char *)raw;

	while (size && text[size - 1] == ' ')
		size--;
	if (!size || text[0] != '{' || text[size - 1] != '}')
		return 0;
	for (size_t i = 0; i < size; i++) {
		if (text[i] < ' ')
			return 0;
	}
	return size;
}

/* Prints nothing unless there are some. */
static inline void nee_arguments_fprintf(const void *raw, size_t size, FILE *fp)
{
	size_t length = nee_arguments_length(raw, size);

	if (length > sizeof("{}") - 1)
		fprintf(fp, "%.*s", (int)length, (const char *)raw);
}

#endif
