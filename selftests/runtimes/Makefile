# SPDX-License-Identifier: GPL-2.0
# The programs that selftests/nee/test_runtime*.py run.
O ?= $(abspath ../../build/selftests/runtimes)

all: $(O)/jit $(O)/linked $(O)/Probed.class $(O)/Hot.class

$(O)/jit: jit.c publishers.c publishers.h | $(O)
	$(CC) -O2 -g -Wall -Werror -o $@ $(filter %.c,$^)

$(O)/linked: linked.c | $(O)
	$(CC) -O2 -g -Wall -Werror -o $@ $<

vpath %.java abilities
$(O)/%.class: %.java | $(O)
	javac -d $(O) $<

$(O):
	mkdir -p $@

.PHONY: all
