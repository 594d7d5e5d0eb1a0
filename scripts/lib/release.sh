# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154  # top comes from common.sh
# What the package and the archive have in common.

# perf's version and then ours. A later commit gives a higher one, so that a package upgrades.
release_version() {
	local perf=$top/build/bin/perf made
	made=$(git -C "$top" log -1 --format=%ct 2>/dev/null || stat -c %Y "$perf")
	echo "$("$perf" --version | grep -Eo '[0-9]+(\.[0-9]+)+' | head -n 1)+nee$(date -ud "@$made" +%Y%m%d.%H%M%S)"
}
