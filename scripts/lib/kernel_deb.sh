# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154  # the caller sets product, tree and objects
# The recipe for Debian packages of a kernel with LWFP, from $CONFIG or the running kernel's.

users_config=${CONFIG:-/boot/config-$(uname -r)}
[ -n "${CONFIG:-}" ] || [ -f "$users_config" ] || users_config=/proc/config.gz
[ -f "$users_config" ] || die "found no kernel configuration at $users_config; name one with CONFIG=FILE"
zgrep -qi '^CONFIG_64BIT=y' "$users_config" || die "$users_config is not a 64-bit kernel's configuration"

kernel_deb_inputs() {
	zcat -f "$users_config"
	gcc --version
}

kernel_deb_make() {
	make -C "$tree" O="$objects" -j"$(nproc)" LOCALVERSION=-lwfp "$@"
}

kernel_deb_configure() {
	local config=("$tree/scripts/config" --file "$objects/.config") option file
	zcat -f "$users_config" | tr -d '\r' >"$objects/.config"
	"${config[@]}" --enable PERF_EVENTS --enable LWFP || return
	# A distribution's configuration names keys that only its own builders have.
	for option in SYSTEM_TRUSTED_KEYS SYSTEM_REVOCATION_KEYS MODULE_SIG_KEY; do
		file=$("${config[@]}" --state "$option")
		[ -e "$file" ] || "${config[@]}" --undefine "$option"
	done
	kernel_deb_make olddefconfig || return
	grep -qx CONFIG_LWFP=y "$objects/.config" && return
	echo "$users_config does not allow CONFIG_LWFP, which needs x86-64"
	return 1
}

# kernel_deb_build OUT
kernel_deb_build() {
	local folder=${objects%/*}
	rm -f "$folder"/*.deb
	kernel_deb_configure || return
	DEB_BUILD_PROFILES=pkg.linux-upstream.nokerneldbg kernel_deb_make bindeb-pkg || return
	# Debian's own linux-libc-dev should stay.
	install -D -m 644 -t "$1/$product" "$folder"/linux-{image,headers}-*.deb
}
