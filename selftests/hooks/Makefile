# SPDX-License-Identifier: GPL-2.0
# BPF programs of known cost, and a loader for them that is not perf.
O ?= $(abspath ../../build/selftests/hooks)

BPF_FLAGS := -target bpf -O2 -g -Wall -Werror -I/usr/include/$(shell $(CC) -print-multiarch)

all: $(O)/holder $(patsubst %.c,$(O)/%.o,$(wildcard *.bpf.c))

$(O)/holder: holder.c | $(O)
	$(CC) -O2 -g -Wall -Werror -o $@ $< -lbpf

$(O)/%.bpf.o: %.bpf.c | $(O)
	clang $(BPF_FLAGS) -c -o $@ $<

$(O):
	mkdir -p $@

.PHONY: all
