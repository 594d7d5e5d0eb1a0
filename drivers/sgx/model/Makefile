# SPDX-License-Identifier: GPL-2.0
obj-y += build.o counters.o debug.o encls.o epc.o event.o mapping.o paging.o
obj-y += setup.o signature.o transition.o xstate.o
