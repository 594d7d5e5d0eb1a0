# SPDX-License-Identifier: GPL-2.0
# The helpers as $(O)/libhelpers.a, for the tests and the benchmark.
HELPERS := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))
TOP := $(abspath $(HELPERS)/../../..)
LINUX_SOURCE := $(TOP)/build/linux

CFLAGS := -O1 -g -Wall -Werror -pthread -D_GNU_SOURCE -fcf-protection=none -I$(HELPERS) \
	-I$(O)/include -isystem $(LINUX_SOURCE)/tools/testing/selftests
# A static program forks and starts much sooner in an emulated guest.
LDFLAGS := -static -pthread
HEADERS := $(wildcard $(HELPERS)/*.h) $(O)/include/linux/lwfp.h $(O)/include/linux/perf_event.h

$(O)/include/linux/lwfp.h: $(TOP)/include/uapi/linux/lwfp.h
	install -D -m 644 $< $@

# The distribution's copy can be too old to have config3.
$(O)/include/linux/perf_event.h: $(LINUX_SOURCE)/include/uapi/linux/perf_event.h
	install -D -m 644 $< $@

$(O)/lib/%.o: $(HELPERS)/%.c $(HEADERS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -c -o $@ $<

$(O)/libhelpers.a: $(patsubst $(HELPERS)/%.c,$(O)/lib/%.o,$(wildcard $(HELPERS)/*.c))
	$(RM) $@
	$(AR) rcs $@ $^
