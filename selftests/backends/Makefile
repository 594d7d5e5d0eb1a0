# SPDX-License-Identifier: GPL-2.0
# The programs that selftests/nee/test_backends*.py and test_jump*.py probe.
O ?= $(abspath ../../build/selftests/backends)

all: $(O)/hazards $(O)/jumped

$(O)/jumped: jumped.c | $(O)
	$(CC) -O2 -g -Wall -Werror -pthread -o $@ $<

$(O)/hazards: hazards.c | $(O)
	$(CC) -O0 -g -Wall -Werror -pthread -o $@ $<

$(O):
	mkdir -p $@
