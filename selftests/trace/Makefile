# SPDX-License-Identifier: GPL-2.0
# The program that selftests/nee/test_trace*.py trace.
O ?= $(abspath ../../build/selftests/trace)

FLAGS := -O2 -Wall -Werror -pthread

all: $(O)/caller $(O)/caller-dwarf

$(O)/caller: caller.c | $(O)
	$(CC) $(FLAGS) -o $@ $<

$(O)/caller-dwarf: caller.c | $(O)
	$(CC) $(FLAGS) -g -no-pie -o $@ $<

$(O):
	mkdir -p $@

.PHONY: all
