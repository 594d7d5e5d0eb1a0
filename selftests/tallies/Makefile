# SPDX-License-Identifier: GPL-2.0
# The program that selftests/nee/test_stat_combined.py measures.
O ?= $(abspath ../../build/selftests/tallies)

$(O)/requests: requests.c | $(O)
	$(CC) -O2 -g -Wall -Werror -o $@ $<

$(O):
	mkdir -p $@
