# SPDX-License-Identifier: GPL-2.0
obj-y += abort_page.o build.o counters.o debug.o dynamic.o encls.o epc.o event.o keys.o
obj-y += mapping.o paging.o setup.o signature.o transition.o xstate.o
