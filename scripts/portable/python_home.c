// SPDX-License-Identifier: GPL-2.0
/*
 * The portable perf has Python linked in, and its standard library beside it. The linker sends
 * perf's call of Py_Initialize() here, since Python would look for that library in /usr.
 */
#include <Python.h>

#include "util/nee/bridge/prefix.h"

void __wrap_Py_Initialize(void)
{
	PyConfig config;
	PyStatus status;

	PyConfig_InitPythonConfig(&config);
	status = PyConfig_SetBytesString(&config, &config.home, nee_install_prefix("/usr"));
	if (!PyStatus_Exception(status))
		status = Py_InitializeFromConfig(&config);
	PyConfig_Clear(&config);
	if (PyStatus_Exception(status))
		Py_ExitStatusException(status);
}
