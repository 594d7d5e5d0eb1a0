# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/examples/node)

all: $(addprefix $(O)/,run score.js rules.js collatz.js workload.js collatz.wasm)

$(O)/%.wasm: %.wat | $(O)
	wat2wasm --debug-names -o $@ $<

$(O)/%: % | $(O)
	cp $< $@

$(O):
	mkdir -p $@

.PHONY: all
