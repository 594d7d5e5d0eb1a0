# SPDX-License-Identifier: GPL-2.0
# The programs for test_go.py and test_rust_names.py in selftests/nee/. test_debug_files.py
# compiles the C itself, since where the files are is what it tests.
O ?= $(abspath ../../build/selftests/debuginfo)
RUSTC ?= rustc

GO := $(addprefix $(O)/go-,plain stripped stripped-pie)
RUST := $(if $(shell command -v $(RUSTC)),$(O)/rust-default $(O)/rust-v0)

all: $(GO) $(RUST)

$(O)/go-stripped: FLAGS := -ldflags='-s -w'
# An external linker leaves .gopclntab without a section of its own.
$(O)/go-stripped-pie: FLAGS := -buildmode=pie -ldflags='-s -w -linkmode=external'
$(O)/rust-v0: FLAGS := -C symbol-mangling-version=v0

$(GO): signatures.go | $(O)
	GOCACHE=$(O)/go-cache go build -buildvcs=false $(FLAGS) -o $@ $<

$(O)/rust-%: garden.rs | $(O)
	MAKEFLAGS= $(RUSTC) -O $(FLAGS) -o $@ $<

$(O):
	mkdir -p $@

.PHONY: all
