#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# usage: list-ends.sh FILE...
#
# Prints the instructions that functions start with, those that follow endbr64,
# and each return and jump, as COUNT BYTES TEXT.
set -euo pipefail
objdump --disassemble --insn-width=15 "$@" | awk -F '\t' '
	/^[0-9a-f]+ <.*>:$/ { first = $0 !~ /([-+]0x[0-9a-f]+|@plt|<\.[a-z.]+)>:$/ }
	NF == 3 {
		gsub(/ /, "", $2)
		if (first || $3 ~ /^([a-z]+ )?(ret|jmp)/) {
			count[$2]++
			text[$2] = $3
		}
		first = first && $3 ~ /^endbr64/
	}
	END { for (bytes in count) print count[bytes], bytes, text[bytes] }' | sort -k 2
