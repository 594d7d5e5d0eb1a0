# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/bench/runtimes)

all:
	$(MAKE) -C ../../selftests/runtimes O=$(O) $(O)/jit

.PHONY: all
