#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Runs Linux's own SGX selftests, built with cpuid_shim.h. It is installed as linux_test.
cd "${0%_test}" || exit

# One of them fails if a request meets a page that ksgxd is evicting, and gets EAGAIN. In the
# model's small EPC that is likely, so there ksgxd finishes each batch before the test goes on.
reclaimer=$(pgrep -x ksgxd)
if [ ! -d /sys/kernel/debug/sgx_model ] || [ -z "$reclaimer" ]; then
	exec ./test_sgx
fi

cpus=$(taskset -p "$reclaimer" | sed 's/.*: //')
trap 'chrt -o -p 0 "$reclaimer"; taskset -p "$cpus" "$reclaimer" >/dev/null' EXIT
taskset -p 1 "$reclaimer" >/dev/null
chrt -f -p 1 "$reclaimer"
taskset 1 ./test_sgx
