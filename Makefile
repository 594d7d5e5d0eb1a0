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

PURPOSES := perf examples build test lint bench series deb dist kernel-deb full

PREFIX ?= /usr/local

.PHONY: all kernel kernel-debug kernel-distro perf perf-sanitized demo demo-host install deb dist kernel-deb series tests test \
	check test-full test-debian-13 test-sgx stress-host stress bench lint clean sgx-hardware viewers $(PURPOSES:%=deps-%) $(FOLDERS)

all: kernel perf $(EXAMPLES)

$(PURPOSES:%=deps-%):
	@scripts/deps $(@:deps-%=%)

kernel kernel-debug kernel-distro: deps-build
	@scripts/build $@

perf: deps-perf
	@scripts/build $@

perf-sanitized: deps-perf
	@scripts/build $@

$(EXAMPLES): deps-examples
$(SELFTESTS) $(BENCHMARKS): deps-test perf
selftests/nee: viewers
$(FOLDERS):
	@MAKEFLAGS= $(MAKE) -s -j$$(nproc) -C $@ O='$(CURDIR)/build/$@'

viewers: deps-test
	@scripts/fetch-viewers

demo: all
	@examples/demo

demo-host: perf examples/loader examples/node
	@examples/demo --host

install: perf
	@scripts/install '$(DESTDIR)' '$(PREFIX)'

deb: deps-deb perf
	@scripts/package

dist: deps-dist perf
	@scripts/dist

kernel-deb: deps-kernel-deb
	@rm -rf build/$@
	@scripts/build $@
	@ls build/kernel-deb/*.deb

series: deps-series
	@scripts/export-series

tests: deps-test all kernel-debug $(SELFTESTS) $(BENCHMARKS)

# All that needs no kernel, to run before each commit.
check: deps-lint perf $(EXAMPLES) $(filter-out selftests/lwfp selftests/sgx,$(SELFTESTS)) bench/windows
	@scripts/lint --changed
	@scripts/run-tests --no-lab unit nee-host

test: tests
	@scripts/run-tests

test-full: deps-full tests perf-sanitized kernel-distro
	@NEE_RUNTIMES=$$(scripts/install-runtimes) && export NEE_RUNTIMES && scripts/run-tests --slow

# A first user's commands, on a copy of the checkout in a Debian 13 that has nothing installed.
test-debian-13: deps-full
	@mkdir -p build/debian-13/checkout
	@rsync -a --delete --exclude=/build ./ build/debian-13/checkout/
	@cd build/debian-13/checkout && $(if $(LINUX),LINUX='$(abspath $(LINUX))') \
		'$(CURDIR)/scripts/in-debian' trixie ../root sh -c 'scripts/deps perf && make demo deb test'

# Jumps on the host's own CPUs: a billion hits, and 10,000 attachments of which a third are killed.
stress-host: deps-test perf selftests/backends
	@JUMP_HITS=1000000000 JUMP_CYCLES=10000 PATH='$(CURDIR)/build/bin':$$PATH \
		/usr/bin/python3 -m pytest selftests/nee/test_jump_stress.py

# Then LWFP: over a million hits and 10,000 attachments, and a check for leaks.
stress: stress-host kernel-debug selftests/lwfp selftests/sgx
	@scripts/lab --debug --timeout 7200 -- env LWFP_SCALE=$${LWFP_SCALE:-25} sh -ec \
		'for test; do build/selftests/$${test}_test; done' sh \
		lwfp/soak lwfp/fuzz lwfp/insn sgx/lwfp_emulate sgx/lwfp_soak lwfp/zero_leaks

sgx-hardware:
	@test -e /dev/sgx_enclave || { echo 'error: this host has no /dev/sgx_enclave;' \
		'make test runs these tests on the SGX model' >&2; exit 1; }

test-sgx: sgx-hardware examples/enclave selftests/sgx selftests/enclaves
	@scripts/run-tests --on-host sgx
	@PATH='$(CURDIR)/build/bin':$$PATH /usr/bin/python3 -m pytest selftests/nee/test_enclave*.py

bench: deps-bench all $(BENCHMARKS) selftests/enclaves
	@bench/run

lint: deps-lint kernel
	@scripts/lint

clean:
	rm -rf build
