# SPDX-License-Identifier: GPL-2.0
# The enclaves and the host that selftests/nee/test_enclave*.py run.
O ?= $(abspath ../../build/selftests/enclaves)
RUSTC ?= rustc

all: $(addprefix $(O)/,runtime_host subject.elf bare.elf cxx.elf sdk_host sdk.elf oe_host oe.elf \
	library_os_host pal.elf os.so program.elf $(if $(shell command -v $(RUSTC)),rust.elf))

include ../../examples/enclave/rules.mk

LINK = $(CC) $(ENCLAVE_CFLAGS) $(ENCLAVE_LDFLAGS) -o $@ $< $(ENCLAVE_RUNTIME)
LINK_FOREIGN = $(CC) $(ENCLAVE_CFLAGS) $(ENCLAVE_LDFLAGS) -o $@ $< foreign_entry.S $(ENCLAVE_RUNTIME)

$(O)/subject.elf: subject.c subject.h $(ENCLAVE_RUNTIME)
	$(LINK)

$(O)/bare.elf: subject.c subject.h $(ENCLAVE_RUNTIME)
	$(LINK) -O0 -g0 -fno-omit-frame-pointer -fno-asynchronous-unwind-tables

$(O)/cxx.elf: cxx.cpp $(ENCLAVE_RUNTIME)
	$(LINK) -fno-exceptions

$(O)/rust.o: rust.rs | $(O)/runtime
	MAKEFLAGS= $(RUSTC) --crate-type lib --crate-name vault --emit obj -g -C opt-level=2 -C panic=abort \
		-C force-unwind-tables=yes -o $@ $<

$(O)/rust.elf: $(O)/rust.o $(ENCLAVE_RUNTIME)
	$(LINK)

$(O)/runtime_host: runtime_host.c own_enclu.S subject.h $(O)/subject.elf $(ENCLAVE_HOST_LIB)
	$(CC) $(ENCLAVE_HOST_CFLAGS) -o $@ $< own_enclu.S $(ENCLAVE_HOST_LIB) $(ENCLAVE_HOST_LDLIBS) \
		-DSUBJECT_MAIN=0x$$(nm $(O)/subject.elf | sed -n 's/ T enclave_main$$//p') \
		-DSUBJECT_ENTRY=0x$$(nm $(O)/subject.elf | sed -n 's/ T simulated_entry$$//p')

$(O)/oe.elf $(O)/oe_host: FLAVOUR := -DOPEN_ENCLAVE

$(O)/sdk.elf $(O)/oe.elf: sdk/enclave.c sdk/calls.h foreign_entry.S $(ENCLAVE_RUNTIME)
	$(LINK_FOREIGN) $(FLAVOUR)

$(O)/sdk_host $(O)/oe_host: sdk/host.c sdk/calls.h $(ENCLAVE_HOST_LIB)
	$(CC) $(ENCLAVE_HOST_CFLAGS) $(FLAVOUR) -rdynamic -o $@ $< $(ENCLAVE_HOST_LIB) \
		$(ENCLAVE_HOST_LDLIBS)

LIBRARY_OS := library_os/library_os.h $(ENCLAVE_RUNTIME)

# Nothing relocates it, and a pair of addresses that is loaded as a vector would need that.
$(O)/pal.elf: ENCLAVE_CFLAGS += -fno-tree-vectorize
$(O)/pal.elf: library_os/pal.c foreign_entry.S $(LIBRARY_OS)
	$(LINK_FOREIGN) -DSIDE_EXIT

$(O)/os.so: library_os/os.c $(LIBRARY_OS)
	$(CC) $(ENCLAVE_CFLAGS) -fPIC -fvisibility=hidden -nostdlib -shared -o $@ $< \
		$(ENCLAVE_RUNTIME) -Wl,--entry=os_main,-Bsymbolic

$(O)/program.elf: library_os/program.c $(LIBRARY_OS)
	$(CC) $(ENCLAVE_CFLAGS) -nostdlib -static-pie -o $@ $< -Wl,--entry=program_main

$(O)/library_os_host: library_os/host.c library_os/host_entry.S $(LIBRARY_OS) $(ENCLAVE_HOST_LIB)
	$(CC) $(ENCLAVE_HOST_CFLAGS) -o $@ $< library_os/host_entry.S $(ENCLAVE_HOST_LIB) \
		$(ENCLAVE_HOST_LDLIBS)

.PHONY: all
