# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/selftests/nee)

FLAGS := -O2 -g -Wall -Werror -pthread

all: $(patsubst %.c,$(O)/%,$(wildcard *.c)) $(O)/libshapes.so

$(O)/%: %.c | $(O)
	$(CC) $(FLAGS) -o $@ $<

$(O)/libshapes.so: shapes.cpp | $(O)
	$(CXX) $(FLAGS) -shared -fPIC -o $@ $<

$(O):
	mkdir -p $@

.PHONY: all
