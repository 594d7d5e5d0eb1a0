// SPDX-License-Identifier: GPL-2.0
extern "C" {
#include "builtin.h"
}

int cmd_nee(int, const char **)
{
	return 125;
}
