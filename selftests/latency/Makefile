# SPDX-License-Identifier: GPL-2.0
# The programs that selftests/nee/test_latency*.py run.
O ?= $(abspath ../../build/selftests/latency)

FLAGS := -g -Wall -Werror
BUILDS := $(addprefix $(O)/exits-,gcc-O0 gcc-O2 gcc-exec clang-O2 clang-Os)

all: $(BUILDS) $(O)/timed $(O)/calls.js $(O)/Calls.class $(O)/grows

$(O)/exits-gcc-O0: COMPILE := g++ -O0
$(O)/exits-gcc-O2: COMPILE := g++ -O2
$(O)/exits-gcc-exec: COMPILE := g++ -O2 -fno-pie -no-pie -fcf-protection -fstack-protector-all
$(O)/exits-clang-O2: COMPILE := clang++ -O2
$(O)/exits-clang-Os: COMPILE := clang++ -Os

$(BUILDS): exits.cpp by_hand.S | $(O)
	$(COMPILE) $(FLAGS) -o $@ $^

$(O)/timed: timed.cpp | $(O)
	$(CXX) -O2 $(FLAGS) -pthread -o $@ $<

$(O)/calls.js: calls.js | $(O)
	cp $< $@

$(O)/Calls.class: Calls.java | $(O)
	javac -d $(O) $<

$(O)/grows: grows.go | $(O)
	GOCACHE=$(O)/go-cache go build -buildvcs=false -o $@ $<

$(O):
	mkdir -p $@

.PHONY: all
