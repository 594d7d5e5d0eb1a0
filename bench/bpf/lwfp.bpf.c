// SPDX-License-Identifier: GPL-2.0
#define PLACE "elwfp/"
#include "counter.h"
