# SPDX-License-Identifier: GPL-2.0
"""Where the branches and operands of stored code lead, in perf annotate."""

import re

import pytest

from harness import perf
from recordings import profile, stock
from runtimes import BUILT, SOURCES, installed

pytestmark = pytest.mark.host


def references(symbol, *options):
    """The address and the name, if one is shown, of what each instruction refers to."""
    listing = perf("annotate", "--stdio", "-s", symbol, *options).stdout
    found = re.findall(r"^ +[\d.]+ +: +[0-9a-f]+: +(?:(?:call|j)\w* +|.*# )(?:0x)?([0-9a-f]+)\b"
                       r"(?: <(.*)>)?", listing, re.MULTILINE)
    return [(int(address, 16), name) for address, name in found]


def test_targets_outside_a_function_have_their_real_addresses_and_names():
    lines = profile("--", BUILT / "linked").stdout.splitlines()
    real = [(int(address, 16), address if name == "unlisted" else name)
            for name, address in map(str.split, lines)]
    loop, *far, short = references("caller", "--objdump=objdump")
    assert (loop[1], far, short[1]) == ("caller+0x3", real[:-1], real[-1][1])

    branches = [address for address, _ in references("caller")[1:-1]]
    assert branches == [address for address, _ in real[:3] + real[4:-1]]
    assert {"caller", "callee"} <= set(stock("script", "-F", "ip,sym").split())


@pytest.mark.slow
def test_the_blocks_of_a_ruby_method_jump_to_each_other():
    profile("--", installed("ruby", "4.0"), SOURCES / "abilities/hot.rb", input="spin\n")
    method = re.search(r"\[JIT\] spin@\S+", stock("script", "-F", "ip,sym"))[0]
    names = [name for _, name in references(method, "--objdump=objdump")]
    assert sum(name.startswith(f"{method}+") for name in names) >= 3
    # Its side exits are in code that YJIT does not list.
    assert all(name.startswith((method, "0x")) for name in names)
