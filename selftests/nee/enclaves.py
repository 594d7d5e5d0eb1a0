# SPDX-License-Identifier: GPL-2.0
"""The enclaves that the tests run, on SGX or on the SGX model."""

import os
import re
from pathlib import Path

import pytest

from harness import BUILD

EXAMPLE = BUILD / "examples/enclave/loader"
EXAMPLE_ELF = BUILD / "examples/enclave/enclave.elf"
FIXTURES = BUILD / "selftests/enclaves"
HOST = FIXTURES / "runtime_host"
SUBJECT = FIXTURES / "subject.elf"
CHECK_ACCOUNT = ("-e", "elwfp:check_account", "--image", EXAMPLE_ELF)

needs_sgx = pytest.mark.skipif(
    not (Path("/dev/sgx_enclave").exists() and Path("/sys/bus/event_source/devices/lwfp").exists()),
    reason="they need a kernel with LWFP, and SGX or the SGX model")


def loader_counts(output):
    """The example's own calls, ecalls and ocalls."""
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", output)}


def hosting(**paths):
    """The options that run runtime_host.c on subject.elf."""
    return {"env": {**os.environ, "ENCLAVE": str(SUBJECT), **paths}}
