# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154  # the caller sets top and objects
# The recipe for a perf that needs no shared library but glibc: perf's own objects, linked again.

# shellcheck source=scripts/lib/perf.sh
. "$top/scripts/lib/perf.sh"

PYTHON_HOME_SOURCE=$top/scripts/portable/python_home.c
PYTHON_NAME=$(basename "$(realpath "$PERF_PYTHON")")
PYTHON_PACKAGES=("lib$PYTHON_NAME-minimal" "lib$PYTHON_NAME-stdlib")
# perf's libraries, and those that they need in turn.
PORTABLE_LIBRARIES=("$PYTHON_NAME-pic" expat traceevent bpf dw elf capstone iberty stdc++
	zstd lzma bz2 z)

# The packages whose code goes into the result, a name a line.
portable_packages() {
	local library search
	search=$("$PERF_PYTHON-config" --configdir)
	for library in "${PORTABLE_LIBRARIES[@]}"; do
		realpath -s "$(gcc -B "$search" -print-file-name="lib$library.a")"
	done | xargs -d '\n' dpkg-query --search | cut -d: -f1 | sort -u
	printf '%s\n' "${PYTHON_PACKAGES[@]}"
}

perf_portable_inputs() {
	perf_inputs
	cat "$top/scripts/lib/perf.sh" "$PYTHON_HOME_SOURCE"
	portable_packages | xargs dpkg-query --show
}

# Only Python's symbols are exported, for its modules. A library that is loaded later, such as
# libdebuginfod, must bind to the system's libelf and zlib and not to ours.
portable_link() {
	local rule="\$(CC) \$(CFLAGS) -w \$(LDFLAGS) \$(PYTHON_EMBED_CCOPTS) '$PYTHON_HOME_SOURCE'"
	rule+=" \$(PERF_IN) -Wl,--whole-archive \$(PERFLIBS) -Wl,--no-whole-archive"
	rule+=" -Wl,-Bstatic,--start-group ${PORTABLE_LIBRARIES[*]/#/-l} -Wl,--end-group,-Bdynamic"
	rule+=" -static-libgcc -lm -Wl,--wrap=Py_Initialize"
	rule+=" '-Wl,--export-dynamic-symbol=Py*,--export-dynamic-symbol=_Py*' -s -o \$@"
	rm -f "$objects/portable"
	perf_make_rule "$objects/portable" "$rule" && install -D "$objects/portable" "$1/perf"
}

# sitecustomize.py is a link to this machine's configuration.
portable_install_python() {
	mkdir -p "$1" &&
		dpkg-query --listfiles "${PYTHON_PACKAGES[@]}" |
		sed -n "/sitecustomize/d; s|^/usr/lib/\($PYTHON_NAME/\)|\1|p" |
		rsync --links --files-from=- /usr/lib/ "$1/"
}

# shellcheck disable=SC2016  # dpkg-query expands these
portable_install_licences() {
	local package
	for package in $(portable_packages); do
		install -D -m 644 "/usr/share/doc/$package/copyright" "$1/$package" || return
	done
	cp -rL /usr/share/common-licenses "$1/" &&
		portable_packages | xargs dpkg-query --show \
			--showformat='${Package}: Debian source ${source:Package} ${source:Version}\n' \
			>"$1/SOURCES"
}

# perf_portable_build OUT
perf_portable_build() {
	local own=$1/portable/lib/perf-nee
	perf_check_libraries && perf_make "$objects/perf" && portable_link "$own/bin" &&
		portable_install_python "$own/lib" &&
		portable_install_licences "$1/portable/share/doc/perf-nee/licences"
}
