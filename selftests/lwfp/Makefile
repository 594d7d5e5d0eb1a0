# SPDX-License-Identifier: GPL-2.0
O ?= $(abspath ../../build/selftests/lwfp)

all: $(patsubst %.c,$(O)/%,$(wildcard *_test.c))

include lib/rules.mk

$(O)/%_test: %_test.c $(O)/libhelpers.a $(HEADERS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $< $(O)/libhelpers.a

# The hot functions of real programs. gzip is small, and has no symbols.
code_of_gzip = /usr/bin/gzip
code_of_sqlite3 = $(shell $(CC) -print-file-name=libsqlite3.so.0) sqlite3VdbeExec \
	sqlite3BtreeInsert sqlite3VdbeRecordCompareWithSkip sqlite3GetToken sqlite3GetVarint
code_of_python3 = /usr/bin/python3 _PyEval_EvalFrameDefault PyObject_GetAttr PyLong_FromLong

all: $(patsubst /usr/bin/%,$(O)/%.sites,$(wildcard $(addprefix /usr/bin/,gzip sqlite3 python3)))

.SECONDEXPANSION:
$(O)/%.sites: list-instructions.sh $$(firstword $$(code_of_$$*)) | $(O)/libhelpers.a
	./$< $(code_of_$*) >$@.new
	mv $@.new $@

.PHONY: all
