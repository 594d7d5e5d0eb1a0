# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/bench/enclave)

# It is built as the tests are, and with their enclave.
all:
	$(MAKE) -C ../../selftests/sgx O=$(O) VPATH=$(CURDIR) LWFP_EXTRA=costs.c $(O)/costs

.PHONY: all
