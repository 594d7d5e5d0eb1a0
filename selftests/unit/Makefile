# SPDX-License-Identifier: GPL-2.0
# One GoogleTest program, linked with the tool's objects as perf's build made them.
O ?= $(abspath ../../build/selftests/unit)

CXXFLAGS := -std=gnu++17 -O0 -Wall -Wextra -Werror -MMD -I../../tools/perf/util \
	-I../../include/uapi -DBUILD_FOLDER='"$(abspath $(O)/../..)"'
LDLIBS := -lgtest_main -lgmock -lgtest -ldw -lelf -lcapstone -liberty -llzma -lzstd -lbpf -lz -pthread
OBJECTS := $(patsubst %.cpp,$(O)/%.o,$(wildcard *.cpp))

$(O)/unit_test: $(OBJECTS) $(O)/libnee.a
	$(CXX) -o $@ $^ $(LDLIBS)

$(O)/%.o: %.cpp
	$(CXX) $(CXXFLAGS) -c -o $@ $<

-include $(OBJECTS:.o=.d)
