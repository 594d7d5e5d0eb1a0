# SPDX-License-Identifier: GPL-2.0
# The programs that selftests/nee/test_stat_symbol.py and test_trace_graph.py run.
O ?= $(abspath ../../build/selftests/graph)

FLAGS := -O2 -g -Wall -Werror

all: $(O)/nested $(O)/deny_perf

$(O)/nested: nested.cpp | $(O)
	$(CXX) $(FLAGS) -pthread -o $@ $<

$(O)/deny_perf: deny_perf.c | $(O)
	$(CC) $(FLAGS) -o $@ $<

$(O):
	mkdir -p $@

.PHONY: all
