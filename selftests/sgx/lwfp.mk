# SPDX-License-Identifier: GPL-2.0
# The programs that use LWFP inside an enclave or run their own machine code there,
# and the lists of real instructions.
LWFP_LIB := ../lwfp/lib
LWFP_PROGRAMS := $(patsubst %.c,$(O)/%,$(wildcard lwfp_*_test.c) $(LWFP_EXTRA) \
	keys_test.c runtime_test.c sgx2_test.c)
LWFP_OBJECTS := $(O)/probed.o $(O)/trial.o
LWFP_CFLAGS := $(CFLAGS) -Wno-missing-field-initializers -Wno-maybe-uninitialized \
	-I. -I$(O)/include

$(O)/libhelpers.a: $(wildcard $(LWFP_LIB)/*) $(TOP)/include/uapi/linux/lwfp.h
	$(MAKE) -f $(LWFP_LIB)/rules.mk O=$(O) $@

$(LWFP_OBJECTS): $(O)/%.o: %.c $(O)/libhelpers.a $(HEADERS)
	$(CC) $(LWFP_CFLAGS) -c -o $@ $<

$(LWFP_PROGRAMS): $(O)/%: %.c $(LWFP_OBJECTS) $(O)/helpers.o $(O)/libhelpers.a \
		$(ENCLAVE_HOST_LIB) | $(O)/subject.elf
	$(CC) $(LWFP_CFLAGS) -o $@ $^ $(ENCLAVE_HOST_LDLIBS)

COMPILERS := $(notdir $(shell for name in gcc clang rustc; do command -v $$name; done))
LEVELS := 0 2
compile_gcc = gcc -c -O$(1) -fcf-protection=$(2) corpus/functions.c
compile_clang = clang -c -O$(1) -fcf-protection=$(2) corpus/functions.c
# The stable compiler has the option, behind this variable.
compile_rustc = MAKEFLAGS= RUSTC_BOOTSTRAP=1 rustc --edition 2021 --crate-type lib --emit obj \
	-C opt-level=$(1) -Z cf-protection=$(2) corpus/functions.rs

NODE := $(shell command -v node)
ENTRY_LISTS := $(patsubst %,$(O)/%.sites,libc.so.6 libstdc++.so.6 $(notdir $(NODE)))

all: $(COMPILERS:%=$(O)/%.sites) $(ENTRY_LISTS)

$(COMPILERS:%=$(O)/%.sites): $(O)/%.sites: $(wildcard corpus/*)
	mkdir -p $(O)/$*
	$(foreach level,$(LEVELS),$(foreach cet,none full, \
		$(call compile_$*,$(level),$(cet)) -o $(O)/$*/$(level)-$(cet).o &&)) \
		corpus/list-ends.sh $(O)/$*/*.o >$@.new
	mv $@.new $@

$(O)/list-entries: corpus/list-entries.c | $(O)/host
	$(CC) $(CFLAGS) -o $@ $< -lelf -lcapstone

# Debian's node is a few lines around its library.
file_of_node = $(or $(shell ldd $(NODE) | grep -o '/[^ ]*libnode[^ ]*'),$(NODE))

$(ENTRY_LISTS): $(O)/%.sites: $(O)/list-entries
	$< $(or $(file_of_$*),$(shell $(CC) -print-file-name=$*)) >$@.all
	LC_ALL=C sort $@.all | uniq -c >$@.new
	mv $@.new $@
