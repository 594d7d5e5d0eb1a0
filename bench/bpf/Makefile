# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/bench/bpf)
.DEFAULT_GOAL := all

include ../../examples/bpf/rules.mk

all: $(BPF_OBJECTS) $(O)/loop

$(O)/loop: loop.c ../calls.h
	@mkdir -p $(@D)
	$(CC) -O2 -g -Wall -Werror -fcf-protection=none -o $@ $<

.PHONY: all
