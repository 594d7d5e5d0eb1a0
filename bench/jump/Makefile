# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/bench/jump)

FLAGS := -O2 -Wall -Werror -pthread -fcf-protection=none

all: $(O)/calls $(O)/crowd

$(O)/calls: calls.c functions.S | $(O)
	$(CC) $(FLAGS) -o $@ $^

$(O)/crowd: crowd.c crowd_functions.S | $(O)
	$(CC) $(FLAGS) -o $@ $^

$(O):
	mkdir -p $@

.PHONY: all
