# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/bench/trace)

$(O)/target: target.c ../calls.h
	mkdir -p $(O)
	$(CC) -O2 -Wall -Werror -no-pie -fcf-protection=none -o $@ $<
