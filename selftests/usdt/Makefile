# SPDX-License-Identifier: GPL-2.0
# The programs that selftests/nee/test_usdt*.py run.
O ?= $(abspath ../../build/selftests/usdt)

FLAGS := -O2 -g -Wall -Werror
SHAPES := $(addprefix $(O)/shapes-,gcc gcc-O0 gcc-no-pie gcc-pic gcc-library clang \
	clang-registers)
SERVERS := $(addprefix $(O)/server,-pie -no-pie -bare -lld -mold)
LIBRARIES := $(O)/libguarded.so $(O)/libguarded-lld.so $(O)/libguarded-mold.so

all: $(SHAPES) $(SERVERS) $(LIBRARIES) $(O)/image.so $(O)/enclave.elf $(O)/thrower

include ../../examples/enclave/rules.mk

$(O)/shapes-gcc: COMPILE := gcc $(FLAGS) -fPIE -pie
$(O)/shapes-gcc-O0: COMPILE := gcc $(FLAGS) -O0
$(O)/shapes-gcc-no-pie: COMPILE := gcc $(FLAGS) -fno-pie -no-pie -DSTAP_SDT_ARG_CONSTRAINT=g
# The linker rewrites its thread-local accesses, and not the notes.
$(O)/shapes-gcc-pic: COMPILE := gcc $(FLAGS) -fPIC -pie
$(O)/shapes-clang: COMPILE := clang $(FLAGS) -fuse-ld=lld
$(O)/shapes-clang-registers: COMPILE := clang $(FLAGS) -DSTAP_SDT_ARG_CONSTRAINT=nr

$(filter-out %-library,$(SHAPES)): shapes.c twin.c shapes.h by_hand.inc Makefile | $(O)
	$(COMPILE) -pthread -o $@ shapes.c twin.c

$(O)/libshapes.so: shapes.c twin.c shapes.h by_hand.inc Makefile | $(O)
	gcc $(FLAGS) -fPIC -shared -pthread -o $@ shapes.c twin.c

$(O)/shapes-gcc-library: $(O)/libshapes.so
	gcc -o $@ -L$(O) -lshapes '-Wl,-rpath,$$ORIGIN'

$(O)/server-pie: VARIANT := -fPIE -pie
$(O)/server-no-pie: VARIANT := -fno-pie -no-pie
$(O)/server-bare: VARIANT := -DNO_PROBE
$(O)/server-lld $(O)/libguarded-lld.so: VARIANT := -fuse-ld=lld
$(O)/server-mold $(O)/libguarded-mold.so: VARIANT := -fuse-ld=mold

$(SERVERS): server.c guarded.h Makefile | $(O)
	$(CC) $(FLAGS) $(VARIANT) -o $@ $<

$(LIBRARIES): library.c guarded.h Makefile | $(O)
	$(CC) $(FLAGS) $(VARIANT) -fPIC -shared -o $@ $<

$(O)/image.so: image.c guarded.h Makefile | $(O)
	$(CC) $(FLAGS) -fPIE -fvisibility=hidden -fno-stack-protector -nostdlib -shared \
		-Wl,-e,image_main -o $@ $<

$(O)/enclave.elf: enclave.c guarded.h Makefile $(ENCLAVE_RUNTIME)
	$(CC) $(ENCLAVE_CFLAGS) $(ENCLAVE_LDFLAGS) -o $@ $< $(ENCLAVE_RUNTIME)

$(O)/thrower: thrower.cpp | $(O)
	$(CXX) $(FLAGS) -o $@ $<

$(O):
	mkdir -p $@

.PHONY: all
