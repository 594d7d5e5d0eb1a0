# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/bench/exits)
TOOL := $(O)/../../selftests/unit/libnee.a

$(O)/census: census.cpp $(abspath $(TOOL))
	mkdir -p $(O)
	$(CXX) -std=gnu++17 -O1 -Wall -Wextra -Werror -I../../tools/perf/util -I../../include/uapi \
		-o $@ $^ -ldw -lelf -lcapstone -liberty -llzma -lzstd -lz
