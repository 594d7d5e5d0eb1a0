# SPDX-License-Identifier: GPL-2.0
"""The enclaves that the tests run, on SGX or on the SGX model."""

import os
import re
from pathlib import Path

import pytest

from harness import BUILD
from recordings import samples

EXAMPLE = BUILD / "examples/enclave/loader"
EXAMPLE_ELF = BUILD / "examples/enclave/enclave.elf"
FIXTURES = BUILD / "selftests/enclaves"
HOST = FIXTURES / "runtime_host"
SUBJECT = FIXTURES / "subject.elf"
LIBRARY_OS = (FIXTURES / "library_os_host", FIXTURES / "pal.elf")
CHECK_ACCOUNT = ("-e", "elwfp:check_account", "--image", EXAMPLE_ELF)
ENTRY = ("enclave_main", "enclave_entry")
GATE = "__vdso_sgx_enter_enclave"
EXAMPLE_HOST = (GATE, "enter", "enclave_call", "run_jobs", "main")
SPLIT = {"stretch_70": ("stretch_70", "harden_secret", "derive_key", *ENTRY),
         "expand_20": ("expand_20", "harden_secret", "derive_key", *ENTRY),
         "finish_10": ("finish_10", "derive_key", *ENTRY)}

needs_sgx = pytest.mark.skipif(
    not (Path("/dev/sgx_enclave").exists() and Path("/sys/bus/event_source/devices/lwfp").exists()),
    reason="they need a kernel with LWFP, and SGX or the SGX model")


def loader_counts(output):
    """The example's own calls, ecalls and ocalls."""
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", output)}


def hosting(**paths):
    """The options that run runtime_host.c on subject.elf."""
    return {"env": {**os.environ, "ENCLAVE": str(SUBJECT), **paths}}


def generated(runtime, idles=0, seals=0, crashes=0):
    """The arguments that launch sdk/host.c, as built for "sdk" or "oe"."""
    return ["--", FIXTURES / f"{runtime}_host", FIXTURES / f"{runtime}.elf", idles, seals, crashes]


def plain_samples():
    """Without inlined frames, or the suffixes of the compiler's clones."""
    return [sample._replace(stack=tuple(name.split(".")[0] for name in sample.stack))
            for sample in samples()]
