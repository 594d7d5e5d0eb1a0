# SPDX-License-Identifier: GPL-2.0
# For selftests/nee/test_arguments.py: each source as a program, by each compiler
# and at each level, and as a loaded image and an enclave.
O ?= $(abspath ../../build/selftests/arguments)
RUSTC ?= rustc

BUILDS := $(foreach language,c cxx,$(foreach compiler,gcc clang,$(language)-$(compiler)-O0 $(language)-$(compiler)-O2))
BUILDS += $(if $(shell command -v $(RUSTC)),rust-O0 rust-O2)

all: $(addprefix $(O)/,$(BUILDS) c-dwarf4 c-split c-stripped image.so enclave.elf)

include ../../examples/enclave/rules.mk

FLAGS := -g -Wall -Werror -Wno-psabi -fPIE -ffreestanding -fno-stack-protector
field = $(word $(1),$(subst -, ,$*))

$(O)/c-%.o: signatures.c probed.h | $(O)/runtime
	$(call field,1) -$(call field,2) $(FLAGS) -c -o $@ $<

$(O)/cxx-%.o: classes.cpp probed.h | $(O)/runtime
	$(call field,1) -$(call field,2) $(FLAGS) -std=c++17 -fno-exceptions -fno-rtti -c -o $@ $<

$(O)/rust-O%.o: signatures.rs | $(O)/runtime
	MAKEFLAGS= $(RUSTC) --crate-type lib --emit obj -g -C opt-level=$* -C panic=abort \
		-C debug-assertions=off -o $@ $<

$(O)/entry.o: entry.c probed.h | $(O)/runtime
	$(CC) $(FLAGS) -c -o $@ $<

$(addprefix $(O)/,$(BUILDS)): %: %.o $(O)/entry.o
	$(CC) -o $@ $^

$(O)/c-dwarf4: signatures.c probed.h $(O)/entry.o
	$(CC) -O2 $(FLAGS) -gdwarf-4 -gz -no-pie -o $@ $< $(O)/entry.o

$(O)/c-stripped: $(O)/c-gcc-O2
	strip --strip-debug -o $@ $<

$(O)/c-split: $(O)/c-gcc-O2
	objcopy --only-keep-debug $< $@.debug
	objcopy --strip-all --add-gnu-debuglink=$@.debug $< $@

$(O)/image.so: $(O)/c-clang-O2.o $(O)/entry.o $(O)/runtime/string.o
	$(CC) -static-pie -nostdlib -Wl,-e,image_main -o $@ $^

$(O)/enclave.elf: $(O)/c-gcc-O2.o $(O)/entry.o $(ENCLAVE_RUNTIME)
	$(CC) $(ENCLAVE_LDFLAGS) -o $@ $^

.PHONY: all
