// SPDX-License-Identifier: GPL-2.0
#include "helpers.h"

static void *map_anonymous(long size, int protection, int flags)
{
	void *start = mmap(NULL, size, protection, flags | MAP_ANONYMOUS, -1, 0);

	must(start != MAP_FAILED);
	return start;
}

void *map_pages(long pages, int protection)
{
	return map_anonymous(pages * PAGE, protection, MAP_PRIVATE | MAP_NORESERVE);
}

void *map_shared(long size)
{
	return map_anonymous(size, PROT_READ | PROT_WRITE, MAP_SHARED);
}

__u8 *put_code(__u8 *at, struct snippet snippet)
{
	memcpy(at, snippet.bytes, snippet.size);
	return at + snippet.site;
}

__u8 *map_code(struct snippet snippet)
{
	return put_code(map_pages(1, RWX), snippet);
}

int code_file(struct snippet snippet)
{
	int file = open("/tmp", O_TMPFILE | O_RDWR, 0700);

	must(write(file, snippet.bytes, snippet.size) == snippet.size);
	must(!ftruncate(file, MAX(snippet.size, PAGE)));
	return file;
}

long call(const void *code, long argument)
{
	return ((long (*)(long))code)(argument);
}

struct snippet emulated_triple(void)
{
	return ASM("mov rax, rdi; lea rax, [rax + rax * 2]; ret");
}

struct snippet copied_triple(void)
{
	return ASM("imul rax, rdi, 3; ret");
}

__u8 *map_triple(void)
{
	return map_code(copied_triple());
}

void call_triple(const void *code, long times)
{
	for (long i = 0; i < times; i++)
		must(call(code, i) == 3 * i);
}
