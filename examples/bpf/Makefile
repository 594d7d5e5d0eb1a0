# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/examples/bpf)
.DEFAULT_GOAL := all

include rules.mk

all: $(BPF_OBJECTS)

$(O)/xdp_unchecked.bpf.o: xdp_drop.bpf.c

.PHONY: all
