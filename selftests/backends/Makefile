# SPDX-License-Identifier: GPL-2.0
# The programs that selftests/nee/test_backends*.py and test_jump*.py probe.
O ?= $(abspath ../../build/selftests/backends)

all: $(O)/hazards $(O)/jumped $(O)/jumped-O0 $(O)/jumped-bare $(O)/libconfine.so

$(O)/jumped: LEVEL := -O2
$(O)/jumped-O0: LEVEL := -O0
$(O)/jumped $(O)/jumped-O0: jumped.c entries.S filter.h | $(O)
	$(CC) $(LEVEL) -g -Wall -Werror -pthread -Wl,-rpath,'$$ORIGIN' -o $@ $(filter-out %.h,$^)

$(O)/jumped-bare: jumped.c entries.S confine.c filter.h | $(O)
	$(CC) -O0 -g -Wall -Werror -pthread -rdynamic -DBY_PRCTL -o $@ $(filter-out %.h,$^)

$(O)/libconfine.so: confine.c filter.h | $(O)
	$(CC) -O2 -Wall -Werror -shared -fPIC -o $@ $<

$(O)/hazards: hazards.c | $(O)
	$(CC) -O0 -g -Wall -Werror -pthread -o $@ $<

$(O):
	mkdir -p $@
