# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/bench/hooks)

BPF_FLAGS := -target bpf -O2 -g -Wall -Werror -I/usr/include/$(shell $(CC) -print-multiarch)

all: $(foreach steps,0 100 2000,$(O)/getppid-$(steps).bpf.o $(O)/xdp-$(steps).bpf.o)

$(O)/getppid-%.bpf.o: spin.bpf.c | $(O)
	clang $(BPF_FLAGS) -DSTEPS=$* -c -o $@ $<

$(O)/xdp-%.bpf.o: spin.bpf.c | $(O)
	clang $(BPF_FLAGS) -DSTEPS=$* -DON_PACKETS -c -o $@ $<

$(O):
	mkdir -p $@

.PHONY: all
