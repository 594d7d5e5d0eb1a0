# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/bench/export)

all: $(O)/paths

$(O)/paths: paths.c
	mkdir -p $(@D)
	$(CC) -O2 -g -Wall -Werror -fno-omit-frame-pointer -fno-optimize-sibling-calls -o $@ $<

.PHONY: all
