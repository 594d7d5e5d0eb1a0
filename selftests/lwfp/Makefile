# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/selftests/lwfp)

all: $(patsubst %.c,$(O)/%,$(wildcard *_test.c))

include lib/rules.mk

$(O)/%_test: %_test.c $(O)/libhelpers.a $(HEADERS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $< $(O)/libhelpers.a

.PHONY: all
