# SPDX-License-Identifier: GPL-2.0
# The enclaves and the host that selftests/nee/test_enclave*.py run.
O ?= $(abspath ../../build/selftests/enclaves)
RUSTC ?= rustc

all: $(O)/runtime_host $(O)/subject.elf $(O)/cxx.elf $(if $(shell command -v $(RUSTC)),$(O)/rust.elf)

include ../../examples/enclave/rules.mk

LINK = $(CC) $(ENCLAVE_CFLAGS) $(ENCLAVE_LDFLAGS) -o $@ $< $(ENCLAVE_RUNTIME)

$(O)/subject.elf: subject.c subject.h $(ENCLAVE_RUNTIME)
	$(LINK)

$(O)/cxx.elf: cxx.cpp $(ENCLAVE_RUNTIME)
	$(LINK) -fno-exceptions

$(O)/rust.o: rust.rs | $(O)/runtime
	MAKEFLAGS= $(RUSTC) --crate-type lib --crate-name vault --emit obj -g -C opt-level=2 -C panic=abort \
		-C force-unwind-tables=yes -o $@ $<

$(O)/rust.elf: $(O)/rust.o $(ENCLAVE_RUNTIME)
	$(LINK)

$(O)/runtime_host: runtime_host.c own_enclu.S subject.h $(O)/subject.elf $(ENCLAVE_HOST_LIB)
	$(CC) $(ENCLAVE_HOST_CFLAGS) -o $@ $< own_enclu.S $(ENCLAVE_HOST_LIB) $(ENCLAVE_HOST_LDLIBS) \
		-DSUBJECT_MAIN=0x$$(nm $(O)/subject.elf | sed -n 's/ T enclave_main$$//p')

.PHONY: all
