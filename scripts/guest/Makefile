# SPDX-License-Identifier: GPL-2.0
# The guest's initrd. It appears by a rename, since several labs can start at once.
O ?= $(abspath ../../build/guest)

all: $(O)/initrd $(O)/tsc-rate

$(O)/initrd: init.c Makefile
	mkdir -p '$(O)'
	new=$$(mktemp -d '$(O)/new.XXXXXX') && trap 'rm -rf "$$new"' EXIT && \
	gcc -O2 -Wall -Wextra -static -s -pthread -o "$$new/init" init.c && \
	cd "$$new" && echo init | cpio --quiet -o -H newc -R 0:0 >initrd && mv initrd '$@'

$(O)/tsc-rate: tsc-rate.c
	mkdir -p $(O)
	$(CC) -O2 -Wall -Werror -o $@.$$$$ $< && mv $@.$$$$ $@

.PHONY: all
