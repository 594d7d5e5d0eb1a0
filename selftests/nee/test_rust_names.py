# SPDX-License-Identifier: GPL-2.0
"""Rust's names in both manglings, as people type them."""

import pytest

from harness import BUILD, count, perf

PROGRAMS = BUILD / "selftests/debuginfo"
CALLS = {"garden::dig": 1, "garden::larger": 14, "garden::beds::Pot::lift": 10, "Pot::lift": 10,
         "garden::beds::Rose::water": 3, "Water::water": 3, "<Rose as Water>::water": 3}

pytestmark = pytest.mark.host


@pytest.fixture(params=["rust-default", "rust-v0"])
def program(request):
    if not (PROGRAMS / request.param).exists():
        pytest.skip("there is no rustc")
    return PROGRAMS / request.param


def test_in_probes(program):
    events = [word for name in CALLS for word in ("-e", f"elwfp:{name}")]
    assert count(*events, "--", program).counts == list(CALLS.values())


def test_in_a_profile(program):
    perf("nee", "record", "-e", "cpu-clock:u", "--", program, "long")
    assert " garden::dig\n" in perf("script", "-F", "ip,sym").stdout
