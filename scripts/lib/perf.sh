# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154  # the caller sets tree and objects
# The recipe for perf.

# shellcheck source=scripts/lib/perf_needs.sh
. "$top/scripts/lib/perf_needs.sh"

# Each library's name for pkg-config, and perf's name for the feature it gives.
PERF_LIBRARIES=(libtraceevent:libtraceevent libelf:libelf libdw:libdw-dwarf-unwind
	libbpf:bpf capstone:libcapstone python3-embed:libpython libzstd:zstd zlib:zlib)
# Left out even where installed, so that every machine builds the same perf.
PERF_WITHOUT=(LIBUNWIND LIBLLVM LIBPERL SLANG JVMTI JEVENTS SHELLCHECK LIBAUDIT LIBNUMA
	LIBCRYPTO LIBDEBUGINFOD LIBBABELTRACE LIBPFM4 LIBCAP LZMA SDT AUXTRACE
	PERF_READ_VDSO32 PERF_READ_VDSOX32 BABELTRACE2 RUST)

perf_inputs() {
	local library
	gcc --version
	for library in "${PERF_LIBRARIES[@]%:*}"; do
		pkg-config --modversion "$library" 2>/dev/null || echo "no $library"
	done
}

perf_make() {
	local without=("${PERF_WITHOUT[@]/#/NO_}") warnings=()
	# CI builds only the default. A warning that it cannot see must not stop a user's build.
	[ "$(debian_release)" = 12 ] && [ -z "${LINUX:-}" ] || warnings=(WERROR=0)
	make -C "$tree/tools/perf" -f Makefile.perf O="$objects" -j"$(nproc)" prefix=/usr/local \
		PYTHON="$PERF_PYTHON" PYTHON_CONFIG="$PERF_PYTHON-config" LIBBPF_DYNAMIC=1 \
		BUILD_BPF_SKEL=0 "${without[@]/%/=1}" "${warnings[@]}" "$@"
}

# perf_make_rule TARGET COMMAND: COMMAND sees the variables of perf's makefile, such as CFLAGS.
# Each release has its own way to say that fixdep is built.
perf_make_rule() {
	perf_make FIXDEP=1 FIXDEP_BUILT=1 --eval "$1: ; $2" "$1"
}

# perf_members OBJECT: what perf's build linked into a folder's NAME-in.o, a path a line.
# The command that it recorded is run again, with a printer in the linker's place.
perf_members() {
	sed -En 's/^cmd_[^ ]* := (.*)\bld +-r -o [^ ]+/\1 printf "%s\\n"/p' "${1%/*}/.${1##*/}.cmd" | sh
}

perf_check_libraries() {
	local library
	for library in "${PERF_LIBRARIES[@]%:*}"; do
		pkg-config --exists "$library" && continue
		echo "perf needs $library, whose development files are not installed"
		return 1
	done
}

# perf's makefile only warns when it cannot use an optional library.
perf_check_features() {
	local library
	for library in "${PERF_LIBRARIES[@]}"; do
		"$objects/perf" check feature -q "${library#*:}" && continue
		echo "perf was built without ${library%:*}"
		return 1
	done
}

perf_install_scripts() {
	mkdir -p "$1" && cp -r "$tree/tools/perf/scripts/python" "$1/"
}

# asciidoc runs the first python3 on PATH, and needs the one it was installed for.
perf_install_manual() {
	mkdir -p "$objects/doc" &&
		PATH=${PERF_PYTHON%/*}:$PATH make -C "$tree/tools/perf/Documentation" \
			OUTPUT="$objects/doc/" KBUILD_BUILD_TIMESTAMP=@0 "$objects/doc/perf-nee.1" &&
		install -D -m 644 -t "$1" "$objects/doc/perf-nee.1"
}

# For the tests: perf as the base has it. The base's copy of each source that the
# series patches is linked first, and so replaces ours; our own objects are left out.
perf_install_stock() {
	local stock sources parts rule
	sources=$(series_patches perf | xargs -d '\n' cat | patched_files |
		sed -n "\|/nee/|d; s|.*\.c$|$base/&|p" | sort -u | paste -sd' ')
	stock=$objects/stock-$({ perf_inputs && echo "$sources" && cat "$top/scripts/lib/perf.sh"; } | digest)
	if [ ! -f "$stock" ]; then
		parts=$(perf_members "$objects/perf-in.o" |
			grep -Ev '/(perf|builtin-nee|util/nee/perf-in)\.o$' | paste -sd' ')
		rule="\$(CC) \$(CFLAGS) \$(LDFLAGS) -DPREFIX='\"/nonexistent\"'"
		rule+=" -DPERF_EXEC_PATH='\"libexec\"' -DPERF_HTML_PATH='\"doc\"'"
		rule+=" -DPERF_MAN_PATH='\"man\"' -DPERF_INFO_PATH='\"info\"'"
		rule+=" \$(PYTHON_EMBED_CCOPTS) -w"
		rule+=" -include linux/string.h -Wl,--allow-multiple-definition $sources $parts \$(LIBS) -o \$@"
		rm -f "$objects"/stock-*
		perf_make_rule "$stock" "$rule" || return
	fi
	install -D "$stock" "$1/perf"
}

# For the unit tests.
perf_install_library() {
	local members
	mapfile -t members < <(perf_members "$objects/util/nee/perf-in.o")
	mkdir -p "$1" && ar qcsD "$1/libnee.a" "${members[@]}" && strip -D --strip-debug "$1/libnee.a"
}

# perf_build OUT
perf_build() {
	perf_check_libraries && perf_make "$objects/perf" && perf_check_features || return
	install -D "$objects/perf" "$1/bin/perf" &&
		install -D "$tree/tools/perf/perf-archive.sh" "$1/libexec/perf-core/perf-archive" &&
		perf_install_scripts "$1/libexec/perf-core/scripts" &&
		install -D -m 644 -t "$1/share/doc/perf-tip" "$tree/tools/perf/Documentation/tips.txt" &&
		perf_install_stock "$1/selftests/nee/stock" &&
		perf_install_library "$1/selftests/unit" &&
		perf_install_manual "$1/share/man/man1"
}
