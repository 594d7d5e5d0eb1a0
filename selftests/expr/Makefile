# SPDX-License-Identifier: GPL-2.0
# The program that selftests/nee/test_expressions.py runs, linked with the tool's objects.
O ?= $(abspath ../../build/selftests/expr)
TOOL := $(abspath $(O)/../unit/libnee.a)

$(O)/agreement: agreement.cpp $(TOOL)
	mkdir -p $(O)
	$(CXX) -std=gnu++17 -O0 -Wall -Wextra -Werror -I../../tools/perf/util -I../../include/uapi \
		-o $@ $^ -lbpf
