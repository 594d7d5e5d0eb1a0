# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154  # top and cache come from common.sh
# The base Linux source in the cache, and our series laid over it.
#
# Our files and patches/PART/ are written for SERIES_RELEASE. Each older release that is
# supported has a folder, patches/RELEASE/PART/. A patch there replaces the one of the same
# name, and its other patches adapt our files or add what that release lacks.

SERIES_RELEASE=7.3
DEBIAN_SOURCE=/usr/src/linux-source-6.12.tar.xz

base_identity() {
	if [ -n "${LINUX:-}" ]; then
		find "$LINUX/" -name .git -prune -o ! -type d -printf '%P %s %T@\n' | LC_ALL=C sort
	else
		stat -c '%s %Y' "$DEBIAN_SOURCE"
	fi | digest
}

unpack_base() {
	if [ -n "${LINUX:-}" ]; then
		rsync -a --exclude=.git "$LINUX/" "$1/"
	else
		tar -xf "$DEBIAN_SOURCE" -C "$1" --strip-components=1 --no-same-owner
	fi
}

# linux_version TREE: such as 6.12.57
linux_version() {
	sed -n 's/^\(VERSION\|PATCHLEVEL\|SUBLEVEL\) = //p' "$1/Makefile" | paste -sd.
}

# check_release TREE
check_release() {
	local version supported
	version=$(linux_version "$1")
	supported=$(find "$top/patches" -mindepth 1 -maxdepth 1 -name '[0-9]*' -printf '%f\n' 2>/dev/null |
		sort -V | tr '\n' ' ' || true)
	[[ " $supported$SERIES_RELEASE " == *" ${version%.*} "* ]] ||
		die "LINUX=$1 is Linux ${version:-of no known version}; the series applies to ${supported// / and }$SERIES_RELEASE"
}

# Sets work, the cache's folder for this base, and base, its untouched source.
find_base() {
	if [ -n "${LINUX:-}" ]; then
		[ -f "$LINUX/kernel/events/core.c" ] || die "LINUX=$LINUX is not a Linux source tree"
		[ ! -e "$LINUX/.config" ] || die "LINUX=$LINUX has been built in; run 'make mrproper' there"
		check_release "$LINUX"
	else
		[ -f "$DEBIAN_SOURCE" ] || die "$DEBIAN_SOURCE is missing; install linux-source-6.12 or set LINUX=DIR"
	fi
	work=$cache/linux-$(base_identity)
	base=$work/base
	[ -d "$base" ] || (
		lock base
		[ ! -d "$base" ] || exit 0
		rm -rf "$base.new"
		mkdir -p "$base.new"
		step base "unpacking Linux" unpack_base "$base.new"
		mv "$base.new" "$base"
	)
}

base_version() {
	linux_version "$base"
}

# Such as 6.12.
base_release() {
	base_version | cut -d. -f1,2
}

# series_patches PART: the patches that this base takes, a path a line, in order of name.
series_patches() {
	local patch
	for patch in "$top/patches/$(base_release)/$1"/*.patch "$top/patches/$1"/*.patch; do
		[ ! -e "$patch" ] || printf '%s\t%s\n' "${patch##*/}" "$patch"
	done | LC_ALL=C sort -s -u -t $'\t' -k1,1 | cut -f2-
}

patched_files() {
	sed -n 's|^+++ b/\([^[:space:]]*\).*|\1|p' "$@"
}

# borrow DIR FILE...: give DIR the base's copy of each file that it lacks.
borrow() {
	local dir=$1 file
	shift
	for file; do
		[ -e "$dir/$file" ] || [ ! -e "$base/$file" ] ||
			(cd "$base" && cp --parents "$file" "$dir/")
	done
}

# apply_patch DIR PATCH. One that is only a description stands for a patch that this base
# does not need.
apply_patch() {
	local output files
	mapfile -t files < <(patched_files "$2")
	[ ${#files[@]} -gt 0 ] || return 0
	borrow "$1" "${files[@]}"
	output=$(patch -d "$1" -p1 --batch --forward --fuzz=1 --no-backup-if-mismatch -r - <"$2" 2>&1) && return
	say "$output"
	die "${2#"$top"/} does not apply to Linux $(base_version)"
}

# stage_series DIR PART: write every file in which PART (kernel or perf)
# differs from the base.
stage_series() {
	local dir=$1 part=$2 path patch paths
	case $part in
	kernel) paths=(arch drivers include kernel) ;;
	perf) paths=(tools) ;;
	esac
	for path in "${paths[@]}"; do
		[ ! -e "$top/$path" ] || cp -r "$top/$path" "$dir/"
	done
	# perf builds against its own copy of the kernel's ABI headers.
	if [ "$part" = perf ]; then
		mkdir -p "$dir/tools/include"
		cp -r "$top/include/uapi" "$dir/tools/include/"
	fi
	while read -r patch; do
		apply_patch "$dir" "$patch"
	done < <(series_patches "$part")
}

list_files() {
	(cd "$1" && find . -type f -printf '%P\n' | LC_ALL=C sort)
}

# sync_tree STAGE TREE: make TREE the base plus STAGE. Only files whose content
# changes are touched, so make rebuilds no more than it must. TREE shares its
# inodes with the base, so files are replaced and never written in place.
sync_tree() {
	local stage=$1 tree=$2 file
	if [ ! -d "$tree" ]; then
		rm -rf "$tree.new"
		mkdir -p "${tree%/*}"
		cp -al "$base" "$tree.new"
		: >"$tree.files"
		mv "$tree.new" "$tree"
	fi
	while read -r file; do
		[ ! -e "$stage/$file" ] || continue
		rm -f "$tree/$file"
		borrow "$tree" "$file"
	done <"$tree.files"
	list_files "$stage" >"$tree.files"
	rsync -r --checksum "$stage/" "$tree/"
}
