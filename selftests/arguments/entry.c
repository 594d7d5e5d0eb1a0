// SPDX-License-Identifier: GPL-2.0
/* The ways in, for a program, examples/loader and examples/enclave. */
#include "probed.h"

int main(void)
{
	exercise();
	return 0;
}

void image_main(void)
{
	exercise();
}

long enclave_main(void)
{
	exercise();
	return 0;
}
