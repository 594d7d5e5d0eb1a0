# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/selftests/windows)
LINK = $(CC) -nostdlib -o $@ $<

all: $(addprefix $(O)/,hazards.so hazards-packed.so hazards-fixed hazards-textrel.so \
	faults-thrown copies copies-fixed copies-unoptimised unwinding states-1 states-2 \
	churn-go Churn.class)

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
$(O)/copies: copies.c | $(O)
	$(CC) -O2 -Wall -Werror -o $@ $<
$(O)/copies-fixed: copies.c | $(O)
	$(CC) -O2 -Wall -Werror -fno-pie -no-pie -o $@ $<
$(O)/copies-unoptimised: copies.c | $(O)
	$(CC) -O0 -Wall -Werror -o $@ $<
$(O)/unwinding: unwinding.cpp | $(O)
	$(CXX) -O2 -Wall -Werror -pthread -o $@ $<
$(O)/states-%: states.c random_functions.py | $(O)
	python3 random_functions.py $* >$@.s
	$(CC) -O2 -Wall -Werror -fno-pie -no-pie -o $@ $< $@.s
$(O)/churn-go: churn.go | $(O)
	GOCACHE=$(O)/../latency/go-cache go build -buildvcs=false -o $@ $<
$(O)/Churn.class: Churn.java | $(O)
	javac -d $(O) $<

$(O):
	mkdir -p $@
