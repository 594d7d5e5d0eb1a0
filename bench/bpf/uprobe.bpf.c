// SPDX-License-Identifier: GPL-2.0
#define PLACE "uprobe/./loop:"
#include "counter.h"
