// SPDX-License-Identifier: GPL-2.0
/* Hands a signed enclave to the driver, and maps it. */

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch.h"

#define DEVICE	"/dev/sgx_enclave"

int enclave_fail(const char *format, ...)
{
	int cause = errno;
	va_list arguments;

	va_start(arguments, format);
	vwarn(format, arguments);
	va_end(arguments);
	errno = cause;
	return -1;
}

static int create(const struct enclave *enclave)
{
	struct secs secs = {
		.size = enclave->size,
		.base = (uintptr_t)enclave->base,
		.ssa_frame_pages = enclave->options.ssa_frame_pages,
		.miscselect = enclave->options.miscselect,
		.attributes = enclave_attributes(enclave),
		.xfrm = enclave->options.xfrm,
	};
	struct sgx_enclave_create request = { .src = (uintptr_t)&secs };

	return ioctl(enclave->fd, SGX_IOC_ENCLAVE_CREATE, &request);
}

/* A signal can stop the driver part of the way. */
static int add_region(const struct enclave *enclave, const struct enclave_region *region)
{
	uint64_t secinfo[8] = { region->secinfo_flags };

	for (size_t done = 0; done < region->size;) {
		struct sgx_enclave_add_pages request = {
			.src = (uintptr_t)enclave->contents + region->offset + done,
			.offset = region->offset + done,
			.length = region->size - done,
			.secinfo = (uintptr_t)secinfo,
			.flags = region->measured ? SGX_PAGE_MEASURE : 0,
		};

		if (ioctl(enclave->fd, SGX_IOC_ENCLAVE_ADD_PAGES, &request) && errno != EINTR)
			return -1;
		done += request.count;
	}
	return 0;
}

static int map_region(const struct enclave *enclave, const struct enclave_region *region)
{
	uint64_t flags = region->secinfo_flags;
	int protection = (flags & (SECINFO_R | SECINFO_TCS) ? PROT_READ : 0) |
			 (flags & (SECINFO_W | SECINFO_TCS) ? PROT_WRITE : 0) |
			 (flags & SECINFO_X ? PROT_EXEC : 0);

	return mmap(enclave->base + region->offset, region->size, protection,
		    MAP_SHARED | MAP_FIXED, enclave->fd, 0) == MAP_FAILED ? -1 : 0;
}

/* A copy of the code in the host would be taken for the enclave's own. */
static void drop_contents(struct enclave *enclave)
{
	if (enclave->contents)
		munmap(enclave->contents, enclave->size);
	enclave->contents = NULL;
}

int enclave_launch(struct enclave *enclave)
{
	struct sgx_enclave_init init = { .sigstruct = (uintptr_t)enclave->sigstruct };

	enclave->fd = open(DEVICE, O_RDWR | O_CLOEXEC);
	if (enclave->fd < 0)
		return enclave_fail("SGX is not available: " DEVICE);
	if (create(enclave))
		return enclave_fail("cannot create the enclave");

	for (size_t i = 0; i < enclave->nr_regions; i++)
		if (add_region(enclave, &enclave->regions[i]))
			return enclave_fail("cannot add pages at %#zx", enclave->regions[i].offset);

	if (ioctl(enclave->fd, SGX_IOC_ENCLAVE_INIT, &init))
		return enclave_fail("cannot initialize the enclave");
	drop_contents(enclave);

	for (size_t i = 0; i < enclave->nr_regions; i++)
		if (map_region(enclave, &enclave->regions[i]))
			return enclave_fail("cannot map pages at %#zx", enclave->regions[i].offset);

	return 0;
}

int enclave_load(struct enclave *enclave, const char *elf, const struct enclave_options *options)
{
	return enclave_lay_out(enclave, elf, options) ?: enclave_sign(enclave) ?:
	       enclave_launch(enclave);
}

void enclave_unload(struct enclave *enclave)
{
	drop_contents(enclave);
	if (enclave->base)
		munmap(enclave->base, enclave->size);
	if (enclave->fd >= 0)
		close(enclave->fd);
	free(enclave->regions);
	*enclave = (struct enclave){ .fd = -1 };
}
