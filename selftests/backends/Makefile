# SPDX-License-Identifier: GPL-2.0
# The program that selftests/nee/test_backends*.py probe.
O ?= $(abspath ../../build/selftests/backends)

$(O)/hazards: hazards.c | $(O)
	$(CC) -O0 -g -Wall -Werror -pthread -o $@ $<

$(O):
	mkdir -p $@
