# SPDX-License-Identifier: GPL-2.0
# The kselftests, where this folder is Linux's tools/testing/selftests/nee/.
ARCH ?= $(shell uname -m)
SUITES := $(if $(filter x86 x86_64,$(ARCH)),lwfp sgx)

TEST_GEN_PROGS := $(basename $(wildcard $(SUITES:%=%/*_test.c)))
EXTRA_CLEAN = $(OUTPUT)/objects $(wildcard $(OUTPUT)/sgx/*.elf $(OUTPUT)/sgx/*.sites)
OVERRIDE_TARGETS := 1

include ../lib.mk

# What the programs look for beside themselves.
TEST_FILES = $(wildcard $(OUTPUT)/sgx/*.elf $(OUTPUT)/sgx/*.sites)

$(TEST_GEN_PROGS): $(SUITES) ;

$(SUITES):
	$(MAKE) -C $@ O=$(OUTPUT)/objects/$@ TOP=$(top_srcdir) LINUX_SOURCE=$(top_srcdir) \
		EXAMPLES=$(top_srcdir)/samples/nee
	mkdir -p $(OUTPUT)/$@
	find $(OUTPUT)/objects/$@ -maxdepth 1 \( -name '*_test' -o -name '*.elf' -o -name '*.sites' \) \
		! -name 'linux_*' -exec cp -pt $(OUTPUT)/$@ {} +

.PHONY: $(SUITES)
