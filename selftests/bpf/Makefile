# SPDX-License-Identifier: GPL-2.0
# The programs that selftests/nee/test_bpf*.py and test_stat_by.py run.
O ?= $(abspath ../../build/selftests/bpf)
.DEFAULT_GOAL := all

include ../../examples/bpf/rules.mk

all: $(BPF_OBJECTS) $(O)/caller

# Static, so that the loader's own calls are not among those that are counted.
$(O)/caller: caller.c
	@mkdir -p $(@D)
	$(CC) -O2 -g -Wall -Werror -pthread -static -o $@ $<

.PHONY: all
