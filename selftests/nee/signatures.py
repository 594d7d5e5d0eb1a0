# SPDX-License-Identifier: GPL-2.0
"""The calls that the programs of selftests/arguments make, as their sources give them."""

from unittest.mock import ANY

from harness import BUILD

PROGRAMS = BUILD / "selftests/arguments"
OPTIMIZED = PROGRAMS / "c-gcc-O2"


class Address:
    def __eq__(self, other):
        return isinstance(other, str) and other.startswith("0x") and int(other, 16) > 4096


def members(name, **values):
    return {f"{name}.{member}": value for member, value in values.items()}


def call(name, arguments, result=None):
    """An entry and an exit. A result that is not a dict is a single value."""
    return [(name, arguments), (name, result if isinstance(result, dict) else {"retval": result})]


C_CALLS = [
    *call("integers", dict(tiny=-5, small=65535, negative=-70000, high=4000000000, wide=-2**40,
                           huge=2**64 - 1), -70001),
    *call("kinds", dict(yes=True, letter=ord("q"), colour=-1, text='a "text"', null=None,
                        pointer="0x1234"), False),
    *call("floats", dict(single=1.5, between=7, twice=-0.25), 8.25),
    *call("stack", dict(a=1, b=2, c=3, d=4, e=5, f=6, seventh=-7, eighth=8, ninth=9), 31),
    *call("small", {**members("point", x=3, y=-4), **members("mixed", weight=2.5, count=-6),
                    **members("nested.corner", x=7, y=8), "nested.scale": 0.75},
          members("retval", x=-10, y=7)),
    *call("large", {"before": 1, **members("large", a=10, b=20, c=30), "after": 2},
          members("retval", a=30, b=1, c=2)),
    *call("overflow", dict(a=1, b=2, c=3, d=4, e=5, **members("pair", first=60, second=70), last=8),
          members("retval", weight=0.5, count=93)),
    *call("opaque", {"either": "0x55", **members("extended", low=hex(2**63), high=ANY), "after": 9},
          0x55 + 9),
    *call("unused", dict(ignored=11, changed=12), {}),
    *call("variadic", dict(format="%d"), "d"),
    *(end for n in range(5) for end in call("loop", dict(round=n, flags=2 - n), n * (2 - n))),
    *call("loop", dict(round=-1, flags=0), 0),
]

CXX_CALLS = [
    *call("method", dict(this=Address(), amount=-30), 70),
    *call("reference", dict(number=Address(), level=200), 200),
    *call("trivial", {**members("derived", id=1, extra=2), "after": 3},
          members("retval", id=2, extra=3)),
    *call("nontrivial", dict(before=4, owner=Address(), after=6), Address()),
    *call("pack", dict(arg1=7, arg2=0.5), 7.5),
]

RUST_CALLS = [
    *call("scalars", dict(tiny=-5, wide=2**64 - 1, yes=True, real=1.5), -6),
    *call("str", dict(text="größe", after=-2), "größe"),
    *call("slice", {**members("items", data_ptr=Address(), length=3), "after": 4}, 4),
]
RUST_STRUCT = {**members("point", x=3, y=-4), "after": 5}
