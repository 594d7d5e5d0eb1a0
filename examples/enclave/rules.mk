# SPDX-License-Identifier: GPL-2.0
# Builds the host library and the enclave runtime in $(O), for any folder that
# has enclaves of its own:
#
#   host program:  $(CC) $(ENCLAVE_HOST_CFLAGS) ... $(ENCLAVE_HOST_LIB) $(ENCLAVE_HOST_LDLIBS)
#   enclave:       $(CC) $(ENCLAVE_CFLAGS) $(ENCLAVE_LDFLAGS) ... $(ENCLAVE_RUNTIME)

ENCLAVE_DIR := $(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST))))
ENCLAVE_HEADERS := $(wildcard $(ENCLAVE_DIR)/host/*.h $(ENCLAVE_DIR)/runtime/*.h)

ENCLAVE_HOST_CFLAGS := -O2 -g -Wall -Wextra -D_GNU_SOURCE -pthread -I$(ENCLAVE_DIR)
ENCLAVE_HOST_LIB := $(O)/host/libenclave.a
ENCLAVE_HOST_LDLIBS := -lelf -lcrypto

ENCLAVE_CFLAGS := -O2 -g -Wall -Wextra -fPIE -ffreestanding -fno-stack-protector \
	-fomit-frame-pointer -fasynchronous-unwind-tables -I$(ENCLAVE_DIR)
ENCLAVE_LDFLAGS := -nostdlib -static-pie \
	-Wl,--entry=enclave_entry,--undefined=enclave_entry,--build-id,--eh-frame-hdr \
	-Wl,-z,separate-code,-z,noexecstack,-z,max-page-size=4096
ENCLAVE_RUNTIME := $(O)/runtime/libruntime.a

$(O)/host $(O)/runtime:
	mkdir -p $@

# SGX takes RSA-3072 with exponent 3, and nothing else.
$(O)/host/key.pem: | $(O)/host
	openssl genpkey -quiet -algorithm RSA -pkeyopt rsa_keygen_bits:3072 \
		-pkeyopt rsa_keygen_pubexp:3 -out $@.new
	mv $@.new $@

$(O)/host/key.o: $(ENCLAVE_DIR)/host/key.S $(O)/host/key.pem
	$(CC) -Wa,-I,$(@D) -c -o $@ $<

$(O)/host/%.o: $(ENCLAVE_DIR)/host/%.c $(ENCLAVE_HEADERS) | $(O)/host
	$(CC) $(ENCLAVE_HOST_CFLAGS) -c -o $@ $<

$(O)/runtime/%.o: $(ENCLAVE_DIR)/runtime/%.S $(ENCLAVE_HEADERS) | $(O)/runtime
	$(CC) $(ENCLAVE_CFLAGS) -c -o $@ $<

$(ENCLAVE_HOST_LIB): $(addprefix $(O)/host/,call.o key.o launch.o layout.o sign.o)
$(ENCLAVE_RUNTIME): $(addprefix $(O)/runtime/,entry.o string.o)
$(ENCLAVE_HOST_LIB) $(ENCLAVE_RUNTIME):
	$(AR) rcs $@ $^
