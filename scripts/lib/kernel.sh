# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154  # the caller sets top, product, tree and objects
# The recipe for the guest's kernels.

# A line such as "7.3: CONFIG_SYSCTL=y" is for that release alone.
kernel_fragments() {
	sed "s/^$(base_release): //; /^[0-9]/d" "$top/scripts/config"/{guest,"$product"}.config
}

kernel_inputs() {
	kernel_fragments
	gcc --version
}

kernel_make() {
	make -C "$tree" O="$objects" -j"$(nproc)" KBUILD_BUILD_USER=perf-nee \
		KBUILD_BUILD_HOST=lab KBUILD_BUILD_VERSION=1 KBUILD_BUILD_TIMESTAMP=unknown "$@"
}

kernel_configure() {
	local wanted=$objects/wanted.config line
	kernel_fragments >"$wanted"
	kernel_make KCONFIG_ALLCONFIG="$wanted" allnoconfig || return
	while read -r line; do
		grep -qxF "$line" "$objects/.config" && continue
		echo "the kernel's configuration lost $line"
		return 1
	done < <(kernel_fragments | grep '^CONFIG_')
}

# kernel_build OUT
kernel_build() {
	kernel_configure && kernel_make bzImage || return
	install -D -m 644 "$objects/arch/x86/boot/bzImage" "$1/$product/bzImage" &&
		install -m 644 "$objects/.config" "$1/$product/config"
}
