# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/bench/record)

all: $(O)/faults

$(O)/faults: faults.c
	mkdir -p $(@D)
	$(CC) -O2 -g -Wall -Werror -fno-optimize-sibling-calls -o $@ $<

.PHONY: all
