# SPDX-License-Identifier: GPL-2.0
# The programs that selftests/nee/test_children.py, test_copied_text.py and test_following.py probe.
O ?= $(abspath ../../build/selftests/targets)

COMPILE := $(CC) -O1 -falign-functions=16 -g -Wall -Werror -D_GNU_SOURCE
ROAMERS := $(addprefix $(O)/,roamer roamer-static roamer-asan libplugin.so)

all: $(O)/family $(O)/swap_text $(O)/swap_openly $(O)/work32 $(O)/idle32 $(ROAMERS) \
	$(O)/launcher

$(O)/%: %.c | $(O)
	$(COMPILE) -o $@ $<

$(O)/swap_openly: swap_text.c | $(O)
	$(COMPILE) -DOPENLY -o $@ $<

$(O)/roamer: FLAGS := -Wl,-rpath,'$$ORIGIN'
$(O)/roamer-static: FLAGS := -static -DSTATIC
$(O)/roamer-asan: FLAGS := -fsanitize=address
$(O)/libplugin.so: FLAGS := -shared -fPIC -DPLUGIN
$(ROAMERS): roamer.c ../backends/filter.h | $(O)
	$(COMPILE) -pthread $(FLAGS) -o $@ $<

$(O)/launcher: launcher.go | $(O)
	GOCACHE=$(O)/../latency/go-cache go build -buildvcs=false -o $@ $<

# The two differ only in the name of their function.
$(O)/%32: program32.S | $(O)
	$(CC) -m32 -static -nostdlib -DFUNCTION=$* -o $@ $<

$(O):
	mkdir -p $@

.PHONY: all
