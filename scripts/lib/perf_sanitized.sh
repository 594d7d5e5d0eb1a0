# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154  # the caller sets top and objects
# The recipe for a perf whose C++ runs under ASan and UBSan, for the host's tests.

# shellcheck source=scripts/lib/perf.sh
. "$top/scripts/lib/perf.sh"

SANITIZE='-fsanitize=address,undefined -fno-sanitize-recover=all'
# Compiled in, since some tests give perf no environment. perf frees little before it exits.
# The status is one that no test expects.
SANITIZER_OPTIONS='const char *__asan_default_options(void) { return "detect_leaks=0:exitcode=97"; }
const char *__ubsan_default_options(void) { return "print_stacktrace=1:exitcode=97"; }'

perf_sanitized_inputs() {
	perf_inputs
	cat "$top/scripts/lib/perf.sh"
}

# perf_sanitized_build OUT
# With many bits of ASLR, a PIE can land on the sanitizer's own memory.
perf_sanitized_build() {
	perf_check_libraries &&
		gcc -c -x c -o "$objects/options.o" - <<<"$SANITIZER_OPTIONS" &&
		perf_make DEBUG=1 WERROR=0 EXTRA_CFLAGS=-g0 \
			NEE_CXXFLAGS="-O1 -g1 -D_GLIBCXX_ASSERTIONS $SANITIZE" \
			--eval "$objects/perf: private LDFLAGS += $SANITIZE -no-pie $objects/options.o" \
			"$objects/perf" &&
		install -D "$objects/perf" "$1/sanitized/perf"
}
