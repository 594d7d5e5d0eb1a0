# SPDX-License-Identifier: GPL-2.0
# Compiles each NAME.bpf.c of a folder to $(O)/NAME.bpf.o.

BPF_DIR := $(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST))))
BPF_OBJECTS := $(patsubst %.c,$(O)/%.o,$(wildcard *.bpf.c))
# -g gives the types of the maps, and the verifier its source lines.
BPF_CFLAGS := -target bpf -g -O2 -Wall -Werror -D__TARGET_ARCH_x86 -I$(BPF_DIR) \
	-idirafter /usr/include/x86_64-linux-gnu

$(O)/%.bpf.o: %.bpf.c $(wildcard *.h $(BPF_DIR)/*.h)
	@mkdir -p $(@D)
	clang $(BPF_CFLAGS) -c -o $@ $<
