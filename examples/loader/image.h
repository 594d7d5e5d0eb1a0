/* SPDX-License-Identifier: GPL-2.0 */
/* All that the loader and an image know of each other. */
#ifndef IMAGE_H
#define IMAGE_H

struct image_call {
	unsigned long (*now)(void);	/* a service of the host */
	unsigned long work;		/* scales the time that a request takes */
	unsigned long checksums;	/* calls of checksum(), or of the rules */
	unsigned long result;
};

/* The image's entry point. Each request calls checksum(request, ...) once. */
void image_main(struct image_call *call, unsigned long requests);

#endif
