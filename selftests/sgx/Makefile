# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/selftests/sgx)
TOP := $(abspath ../..)
LINUX_SOURCE := $(TOP)/build/linux
EXAMPLES := ../../examples
KSELFTESTS := $(LINUX_SOURCE)/tools/testing/selftests

all: $(patsubst %.c,$(O)/%,$(wildcard *_test.c)) $(O)/subject.elf $(O)/linux_test

include $(EXAMPLES)/enclave/rules.mk

HEADERS := $(wildcard *.h) $(ENCLAVE_HEADERS)
CFLAGS := $(ENCLAVE_HOST_CFLAGS) -O1 -Wno-sign-compare -Wno-clobbered -Wno-unused-parameter -isystem $(KSELFTESTS)

$(O)/helpers.o: helpers.c $(HEADERS) | $(O)/host
	$(CC) $(CFLAGS) -c -o $@ $<

$(O)/%_test: %_test.c $(O)/helpers.o $(ENCLAVE_HOST_LIB) $(HEADERS)
	$(CC) $(CFLAGS) -o $@ $< $(O)/helpers.o $(ENCLAVE_HOST_LIB) $(ENCLAVE_HOST_LDLIBS)

$(O)/subject.elf: subject.c snippets.S subject.h $(ENCLAVE_RUNTIME)
	$(CC) $(ENCLAVE_CFLAGS) $(ENCLAVE_LDFLAGS) -o $@ subject.c snippets.S $(ENCLAVE_RUNTIME)

include lwfp.mk

# Linux's own tests, by their own makefile, which writes only to OUTPUT. Their
# enclave's assembly does not say that its stack holds no code, so we say it.
$(O)/linux_test: run-linux-tests.sh cpuid_shim.h $(wildcard $(KSELFTESTS)/sgx/*)
	rm -rf $(@:_test=)
	mkdir -p $(@:_test=)
	CFLAGS='-include $(abspath cpuid_shim.h)' ENCL_CFLAGS=-Wa,--noexecstack \
		$(MAKE) -C $(KSELFTESTS)/sgx O= OUTPUT=$(@:_test=)
	install $< $@

.PHONY: all
