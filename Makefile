# SPDX-License-Identifier: GPL-2.0
# See Documentation/tools/perf-nee/building.rst. LINUX=DIR replaces Debian's source.

# Each step uses every CPU by itself.
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

folders = $(patsubst %/Makefile,%,$(wildcard $(addsuffix /Makefile,$(1))))
EXAMPLES := $(call folders,examples/*)
SELFTESTS := $(call folders,selftests/*)
BENCHMARKS := $(call folders,bench/*)
FOLDERS := $(EXAMPLES) $(SELFTESTS) $(BENCHMARKS)

.PHONY: all kernel kernel-debug perf flamegraph demo tests test test-full test-sgx \
	bench lint clean sgx-hardware deps-build deps-test deps-lint $(FOLDERS)

all: kernel perf flamegraph $(EXAMPLES)

deps-build deps-test deps-lint:
	@scripts/deps $(@:deps-%=%)

kernel kernel-debug perf: deps-build
	@scripts/build $@

flamegraph: deps-build
	@scripts/fetch-flamegraph

$(EXAMPLES): deps-build
$(SELFTESTS) $(BENCHMARKS): deps-test perf
$(FOLDERS):
	@MAKEFLAGS= $(MAKE) -s -j$$(nproc) -C $@ O='$(CURDIR)/build/$@'

demo: all
	@examples/demo

tests: deps-test all kernel-debug $(SELFTESTS) $(BENCHMARKS)

test: tests
	@scripts/run-tests

test-full: tests
	@scripts/run-tests --slow

sgx-hardware:
	@test -e /dev/sgx_enclave || { echo 'error: this host has no /dev/sgx_enclave;' \
		'make test runs these tests on the SGX model' >&2; exit 1; }

test-sgx: sgx-hardware examples/enclave selftests/sgx selftests/enclaves
	@scripts/run-tests --on-host sgx
	@PATH='$(CURDIR)/build/bin':$$PATH /usr/bin/python3 -m pytest selftests/nee/test_enclave*.py

bench: all $(BENCHMARKS)
	@bench/run

lint: deps-lint kernel
	@scripts/lint

clean:
	rm -rf build
