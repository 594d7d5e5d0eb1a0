# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/bench/probes)

all: $(O)/bench

include ../../selftests/lwfp/lib/rules.mk

# The distribution's copy can be too old to have uprobe-multi.
$(O)/include/linux/bpf.h: $(LINUX_SOURCE)/include/uapi/linux/bpf.h
	install -D -m 644 $< $@

$(O)/bench: $(wildcard *.c *.h) $(O)/libhelpers.a $(HEADERS) $(O)/include/linux/bpf.h
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(wildcard *.c) $(O)/libhelpers.a

.PHONY: all
