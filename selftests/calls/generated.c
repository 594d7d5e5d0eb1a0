// SPDX-License-Identifier: GPL-2.0
/* Generates a function that loops to its first instruction, and calls it 10 times a line. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void)
{
	/* 1: dec %rdi; jg 1b; ret */
	static const unsigned char body[] = { 0x48, 0xff, 0xcf, 0x7f, 0xfb, 0xc3 };
	void *code = mmap(NULL, sizeof(body), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void (*countdown)(long rounds) = code;
	char path[32];
	FILE *map;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	if (code == MAP_FAILED || !map)
		return 1;
	memcpy(code, body, sizeof(body));
	fprintf(map, "%lx %zx countdown\n", (unsigned long)code, sizeof(body));
	fclose(map);

	setlinebuf(stdout);
	printf("READY %d\n", getpid());
	while (getchar() == '\n') {
		for (long rounds = 1; rounds <= 10; rounds++)
			countdown(rounds);
		puts("done");
	}
	return unlink(path);
}
