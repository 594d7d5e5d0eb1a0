# SPDX-License-Identifier: GPL-2.0
# A libFuzzer program for each parser; selftests/nee/test_fuzz.py runs them.
O ?= $(abspath ../../build/selftests/fuzz)
TOOL := ../../tools/perf/util/nee

# These get the sanitizers. The rest of the tool is linked as perf's build made it.
PARSERS := base/text probe/event_spec expr/scanner expr/filter expr/fetch probe/scope \
	probe/hit_layout arch/x86_64/assembly_operand \
	image/usdt/usdt_arguments image/perf_map image/jitdump image/jit_object \
	env/sgx/debugger_lists env/runtimes/gdb_jit_code env/runtimes/generated_code
SANITIZE := -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
CXXFLAGS := -std=gnu++17 -gline-tables-only -fno-exceptions -fno-rtti -fno-sanitize=vptr \
	-D_GLIBCXX_ASSERTIONS -Wall -Wextra -Werror -MMD -I$(TOOL)/.. -I../../include/uapi
FUZZERS := $(patsubst %.cpp,$(O)/%,$(wildcard *_fuzzer.cpp))
OBJECTS := $(PARSERS:%=$(O)/%.o) $(O)/fuzz.o

all: $(FUZZERS)

# With many bits of ASLR, a PIE can land on the sanitizer's own memory.
$(FUZZERS): %: %.o $(O)/parsers.a $(O)/../unit/libnee.a
	clang++ $(SANITIZE) -fuse-ld=lld -no-pie -o $@ $^ -ldw -lelf -lcapstone -liberty -llzma -lzstd -lz

$(O)/parsers.a: $(OBJECTS)
	$(RM) $@
	$(AR) rcs $@ $^

$(O)/%.o: $(TOOL)/%.cpp
	mkdir -p $(@D)
	clang++ -O1 $(SANITIZE) $(CXXFLAGS) -c -o $@ $<

$(O)/%.o: %.cpp
	mkdir -p $(@D)
	clang++ -O0 $(CXXFLAGS) -c -o $@ $<

-include $(OBJECTS:.o=.d) $(FUZZERS:=.d)

.PHONY: all
