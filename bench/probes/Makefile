# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/bench/probes)

all: $(O)/bench

include ../../selftests/lwfp/lib/rules.mk

$(O)/bench: $(wildcard *.c *.h) $(O)/libhelpers.a $(HEADERS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(wildcard *.c) $(O)/libhelpers.a

.PHONY: all
