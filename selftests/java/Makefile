# SPDX-License-Identifier: GPL-2.0
# The programs that selftests/nee/test_java*.py run. Only Values has its parameters' names.
O ?= $(abspath ../../build/selftests/java)

all: $(O)/Tiers.class $(O)/Values.class

$(O)/Tiers.class: Tiers.java Hasty.java Lookups.java Replacing.java Stacks.java Unloading.java
	javac --release 17 -XDstringConcat=inline -d $(O) $^

$(O)/Values.class: Values.java
	javac --release 17 -XDstringConcat=inline -g -d $(O) $^

.PHONY: all
