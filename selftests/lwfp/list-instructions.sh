#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# usage: list-instructions.sh FILE [FUNCTION...]
#
# Prints FILE's real path, and then the offset in it of each instruction of the
# functions, or of all its text.
set -euo pipefail
file=$(realpath "$1")
shift
choices=("${@/#/--disassemble=}")
[ $# -gt 0 ] || choices=(--disassemble)

echo "$file"
for choice in "${choices[@]}"; do
	objdump --section=.text --file-offsets --no-show-raw-insn "$choice" "$file" | perl -ne '
		$bias = hex($2) - hex($1) if /^(\w+) <.*> \(File Offset: 0x(\w+)\):$/;
		print hex($1) + $bias, "\n" if /^ +(\w+):\t/;
		END { die "no code for '"$choice"'\n" unless defined $bias }'
done
