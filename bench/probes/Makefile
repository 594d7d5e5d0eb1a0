# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../build/bench)

all: $(O)/bench enclave

include ../selftests/lwfp/lib/rules.mk

$(O)/bench: $(wildcard *.c *.h) $(O)/libhelpers.a $(HEADERS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(wildcard *.c) $(O)/libhelpers.a

enclave:
	$(MAKE) -C $@ O=$(O)/$@

.PHONY: all enclave
