/* SPDX-License-Identifier: GPL-2.0 */
/* compile_fetch() has moved. */
#include "nee/probe/scope.hpp"
