# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/examples/enclave)

all: $(O)/loader $(O)/enclave.elf

include rules.mk

$(O)/loader: loader.c calls.h $(ENCLAVE_HOST_LIB)
	$(CC) $(ENCLAVE_HOST_CFLAGS) -o $@ $< $(ENCLAVE_HOST_LIB) $(ENCLAVE_HOST_LDLIBS)

$(O)/enclave.elf: enclave.c calls.h $(ENCLAVE_RUNTIME)
	$(CC) $(ENCLAVE_CFLAGS) $(ENCLAVE_LDFLAGS) -o $@ $< $(ENCLAVE_RUNTIME)

.PHONY: all
