#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Runs those of Linux's SGX selftests that SGX1 can. Installed as linux_test for
# the unchanged build, and as linux_shimmed_test for the one with cpuid_shim.h.
cd "${0%_test}" || exit

case $0 in
*_shimmed_test)
	echo "# built with a shim that answers CPUID leaf 0x12 for the SGX model"
	exec ./test_sgx -t unclobbered_vdso_oversubscribed
	;;
*)
	exec ./test_sgx -t unclobbered_vdso -t clobbered_vdso -t clobbered_vdso_and_user_function \
		-t tcs_entry -t pte_permissions
	;;
esac
