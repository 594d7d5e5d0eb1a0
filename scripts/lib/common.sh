# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Paths, messages and logged steps, for the scripts that build.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=$(realpath -m "${PERF_NEE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/perf-nee}")

say() {
	printf '%s\n' "$*" >&2
}

die() {
	say "error: $*"
	exit 1
}

digest() {
	sha256sum | cut -c1-16
}

# Such as 12. It is empty on unstable, and on another distribution.
debian_release() {
	! grep -qsx ID=debian /etc/os-release || sed -n 's/^VERSION_ID="\(.*\)"/\1/p' /etc/os-release
}

# The releases whose packages we know.
is_debian_12_or_13() {
	[[ $(debian_release) == 1[23] ]]
}

# lock NAME: held, by this shell and what it starts, until they all exit.
lock() {
	local fd
	mkdir -p "$cache/locks"
	exec {fd}>"$cache/locks/$1"
	flock -n "$fd" && return
	say "waiting for another build of $1 in $cache"
	flock "$fd"
}

# step NAME TITLE CMD...: log CMD to build/log/NAME.log, with a line of
# progress every half minute and the end of the log if it fails.
step() {
	local log=$top/build/log/$1.log title=$2 start=$SECONDS ticker status=0
	shift 2
	mkdir -p "${log%/*}"
	say "$title"
	: >"$log"
	(
		trap 'kill $! 2>/dev/null; exit' TERM
		while kill -0 $$ 2>/dev/null; do
			sleep 30 >/dev/null 2>&1 &
			wait $!
			say "  $((SECONDS - start)) s, $(wc -l <"$log") steps: $(tail -n 1 "$log" | sed "s|${cache}[^ ]*/objects/||" | cut -c1-70)"
		done
	) &
	ticker=$!
	"$@" >"$log" 2>&1 || status=$?
	kill "$ticker"
	wait "$ticker" || true
	if [ "$status" -ne 0 ]; then
		tail -n 40 "$log" >&2
		die "failed: $title; the whole log is $log"
	fi
	say "  done in $((SECONDS - start)) s"
}
