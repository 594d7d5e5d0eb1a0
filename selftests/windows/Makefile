# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/selftests/windows)
LINK = $(CC) -nostdlib -o $@ $<

all: $(addprefix $(O)/,hazards.so hazards-packed.so hazards-fixed hazards-textrel.so \
	faults-thrown unwinding churn-go)

$(O)/hazards.so: hazards.S | $(O)
	$(LINK) -shared
$(O)/hazards-packed.so: hazards.S | $(O)
	$(LINK) -shared -Wl,-z,pack-relative-relocs
$(O)/hazards-fixed: hazards.S | $(O)
	$(LINK) -static -no-pie -DFIXED -Wl,-e,plain
$(O)/hazards-textrel.so: hazards.S | $(O)
	$(LINK) -shared -DTEXTREL -Wl,-z,notext

$(O)/faults-thrown: faults_thrown.cpp | $(O)
	$(CXX) -O2 -Wall -Werror -fnon-call-exceptions -o $@ $<
$(O)/unwinding: unwinding.cpp | $(O)
	$(CXX) -O2 -Wall -Werror -pthread -o $@ $<
$(O)/churn-go: churn.go | $(O)
	GOCACHE=$(O)/../latency/go-cache go build -buildvcs=false -o $@ $<

$(O):
	mkdir -p $@
