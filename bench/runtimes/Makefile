# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/bench/runtimes)

all: $(O)/Work.class
	$(MAKE) -C ../../selftests/runtimes O=$(O) $(O)/jit

$(O)/Work.class: Work.java
	javac -d $(O) $<

.PHONY: all
