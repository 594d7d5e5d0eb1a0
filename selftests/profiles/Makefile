# SPDX-License-Identifier: GPL-2.0
# The programs that selftests/nee/test_record_{cut_stacks,files,names}.py sample.
O ?= $(abspath ../../build/selftests/profiles)

RUSTC ?= rustc
FLAGS := -O2 -g -Wall -Werror -pthread -fno-toplevel-reorder -fno-reorder-functions

all: $(addprefix $(O)/,stacks stacks-fp stripped-go rust-v0)

$(O)/stacks: stacks.c | $(O)
	$(CC) $(FLAGS) -fomit-frame-pointer -o $@ $<

$(O)/stacks-fp: stacks.c | $(O)
	$(CC) $(FLAGS) -fno-omit-frame-pointer -o $@ $<

$(O)/stripped-go: spin.go | $(O)
	GOCACHE=$(O)/go-cache go build -buildvcs=false -ldflags='-s -w' -o $@ $<

$(O)/rust-v0: spin.rs | $(O)
	MAKEFLAGS= $(RUSTC) -O -g -C symbol-mangling-version=v0 -o $@ $<

$(O):
	mkdir -p $@

.PHONY: all
