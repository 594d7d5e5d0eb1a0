# SPDX-License-Identifier: GPL-2.0
# The programs that selftests/nee/test_children.py and test_copied_text.py probe.
O ?= $(abspath ../../build/selftests/targets)

all: $(O)/family $(O)/swap_text $(O)/work32 $(O)/idle32

$(O)/%: %.c | $(O)
	$(CC) -O1 -g -Wall -Werror -D_GNU_SOURCE -o $@ $<

# The two differ only in the name of their function.
$(O)/%32: program32.S | $(O)
	$(CC) -m32 -static -nostdlib -DFUNCTION=$* -o $@ $<

$(O):
	mkdir -p $@

.PHONY: all
