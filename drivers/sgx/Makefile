# SPDX-License-Identifier: GPL-2.0
obj-$(CONFIG_X86_SGX_MODEL) += model/
