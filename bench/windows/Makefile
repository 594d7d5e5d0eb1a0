# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/bench/windows)
TOOL := $(O)/../../selftests/unit/libnee.a

all: $(O)/census $(O)/Service.class

$(O)/Service.class: Service.java
	javac -d $(O) $<

$(O)/census: census.cpp $(abspath $(TOOL))
	mkdir -p $(O)
	$(CXX) -std=gnu++17 -O2 -Wall -Wextra -Werror -I../../tools/perf/util -I../../include/uapi \
		-o $@ $^ -ldw -lelf -lcapstone -liberty -llzma -lzstd -lbpf -lz -pthread
