# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What building perf needs, in terms that hold on any distribution.

PERF_PYTHON=/usr/bin/python3
PERF_COMMANDS=(make gcc g++ ld ar strip flex bison perl pkg-config patch rsync flock
	asciidoc xmlto "$PERF_PYTHON" "$PERF_PYTHON-config")
# Each library, and a header or an archive of its that the compiler must find.
PERF_FILES=(libelf:libelf.h libdw:elfutils/libdw.h libdebuginfod:elfutils/debuginfod.h
	libtraceevent:traceevent/event-parse.h libbpf:bpf/libbpf.h Capstone:capstone/capstone.h
	zlib:zlib.h Zstandard:zstd.h liblzma:lzma.h libiberty:libiberty.a
	protozero:protozero/version.hpp Python:Python.h)

compiler_finds() {
	local includes
	if [[ $1 == *.a ]]; then
		[ -f "$(gcc -print-file-name="$1")" ]
	else
		read -ra includes < <("$PERF_PYTHON-config" --includes 2>/dev/null) || true
		gcc "${includes[@]}" -E -x c - <<<"#if !__has_include(<$1>)"$'\n#error\n#endif' &>/dev/null
	fi
}

# Prints a line for each thing that is missing.
perf_lacks() {
	local entry
	for entry in "${PERF_COMMANDS[@]}"; do
		command -v "$entry" >/dev/null || echo "the command $entry"
	done
	if ! command -v gcc >/dev/null; then
		echo "perhaps libraries, which cannot be looked for without gcc: ${PERF_FILES[*]%:*}"
		return
	fi
	for entry in "${PERF_FILES[@]}"; do
		compiler_finds "${entry#*:}" ||
			echo "the development files of ${entry%:*} (${entry#*:})"
	done
}
