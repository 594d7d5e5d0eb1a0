# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/examples/loader)

CFLAGS := -O2 -g -Wall -Werror -fno-optimize-sibling-calls
IMAGE_FLAGS := -fomit-frame-pointer -fPIE -fvisibility=hidden -fno-stack-protector \
	-nostdlib -Wl,-e,image_main -Wl,--build-id

IMAGES := $(addprefix $(O)/,image.so image-lld.so image-exec image-fp.so \
	image-no-build-id.so image-debug-frame.so)

all: $(O)/loader $(IMAGES) $(O)/rules.so

$(O)/image.so: VARIANT := -shared -fuse-ld=bfd
$(O)/image-lld.so: VARIANT := -shared -fuse-ld=lld
$(O)/image-exec: VARIANT := -static -no-pie
$(O)/image-fp.so: VARIANT := -shared -fno-omit-frame-pointer
$(O)/image-no-build-id.so: VARIANT := -shared -Wl,--build-id=none
$(O)/image-debug-frame.so: VARIANT := -shared -fno-asynchronous-unwind-tables

$(IMAGES): image.c image.h Makefile | $(O)
	$(CC) $(CFLAGS) $(IMAGE_FLAGS) $(VARIANT) -o $@ $<

$(O)/rule_list.h: | $(O)
	seq -f 'RULE(%03g)' 0 999 >$@

$(O)/rules.so: rules.c $(O)/rule_list.h image.h Makefile
	$(CC) $(CFLAGS) -g0 -I$(O) $(IMAGE_FLAGS) -shared -o $@ $<

$(O)/loader: loader.c image.h Makefile | $(O)
	$(CC) $(CFLAGS) -fno-omit-frame-pointer -pthread -o $@ $<

$(O):
	mkdir -p $@

.PHONY: all
