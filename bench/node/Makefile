# SPDX-License-Identifier: GPL-2.0
# The workload is the TypeScript compiler, checking the sources of zod.
O ?= $(abspath ../../build/bench/node)

$(O)/node_modules:
	mkdir -p $(O)
	npm install --prefix $(O) --ignore-scripts --no-audit --no-fund --no-save \
		typescript@5.4.5 zod@3.25.76
