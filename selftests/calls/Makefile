# SPDX-License-Identifier: GPL-2.0
# The programs that selftests/nee/test_calls.py probes. Each prints how often it called what.
O ?= $(abspath ../../build/selftests/calls)

FLAGS := -Wall -Werror
CLASSES := $(addprefix $(O)/classes-,gcc-O0 gcc-O2 clang-O0 clang-O2)
INLINED := $(addprefix $(O)/inlined-,gcc clang lto split dwarf4)
FOLDED := $(addprefix $(O)/folded-,gcc lld gcc-bare lld-bare)

all: $(CLASSES) $(INLINED) $(FOLDED) \
	$(addprefix $(O)/,loops generated clones clones-bare versions ifuncs restarts)

$(O)/classes-gcc-O0: COMPILE := g++ -O0
$(O)/classes-gcc-O2: COMPILE := g++ -O2 -fno-devirtualize
$(O)/classes-clang-O0: COMPILE := clang++ -O0
$(O)/classes-clang-O2: COMPILE := clang++ -O2
$(CLASSES): classes.cpp tally.h | $(O)
	$(COMPILE) $(FLAGS) -g -std=c++20 -o $@ $<

$(O)/inlined-gcc: COMPILE := gcc -g -D_FORTIFY_SOURCE=2
$(O)/inlined-clang: COMPILE := clang -g -fno-unroll-loops
$(O)/inlined-lto: COMPILE := gcc -g -gz -flto
$(O)/inlined-split: COMPILE := gcc -g -gsplit-dwarf
$(O)/inlined-dwarf4: COMPILE := gcc -gdwarf-4 -no-pie
$(INLINED): inlined.c tally.h | $(O)
	$(COMPILE) $(FLAGS) -O2 -o $@ $<

BY_LINKER := -fno-ipa-icf -ffunction-sections -fuse-ld=lld -Wl,--icf=all
$(O)/folded-gcc: COMPILE := gcc -g
$(O)/folded-lld: COMPILE := gcc -g $(BY_LINKER)
$(O)/folded-gcc-bare: COMPILE := gcc
$(O)/folded-lld-bare: COMPILE := gcc $(BY_LINKER)
$(FOLDED): folded.c | $(O)
	$(COMPILE) $(FLAGS) -O2 -o $@ $<

$(O)/loops: loops.c loop_shapes.S tally.h | $(O)
	gcc $(FLAGS) -O2 -g -pthread -o $@ loops.c loop_shapes.S

$(O)/generated: generated.c | $(O)
	gcc $(FLAGS) -O2 -o $@ $<

$(O)/clones: clones.c tally.h | $(O)
	gcc $(FLAGS) -O3 -g -fopenmp -ffunction-sections -Wl,--gc-sections -o $@ $<

$(O)/clones-bare: $(O)/clones
	strip --strip-debug -o $@ $<

$(O)/libversions.so: versions_library.c versions.map | $(O)
	gcc $(FLAGS) -O2 -g -shared -fPIC -Wl,--version-script=versions.map -o $@ $<

$(O)/versions $(O)/ifuncs: $(O)/%: %.c tally.h $(O)/libversions.so
	gcc $(FLAGS) -O1 -g -fno-builtin -o $@ $< -L$(O) -lversions -Wl,-rpath,'$$ORIGIN'

$(O)/restarts: restarts.go | $(O)
	GOCACHE=$(O)/../latency/go-cache go build -buildvcs=false -o $@ $<

$(O):
	mkdir -p $@

.PHONY: all
