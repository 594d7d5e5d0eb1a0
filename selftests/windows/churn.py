# SPDX-License-Identifier: GPL-2.0
"""Exceptions, generators, cycles to collect, recursion to the limit, and signals."""

import gc
import hashlib
import json
import re
import signal


def fold(total: int, number: int) -> int:
    if number % 17 == 0:
        raise ValueError(total)
    return (total * 31 + number) % 1000003


def endless(depth: int) -> int:
    return sum(map(endless, [depth + 1]))


signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
total = 0
digest = hashlib.sha256()
for number in range(3000):
    try:
        total = fold(total, number)
    except ValueError as error:
        cycle: list[object] = [str(error)]
        cycle.append(cycle)
    text = json.dumps({"total": total, "squares": list(n * n / 3 for n in range(number % 5))})
    digest.update(re.sub(r"(\d)\1", r"<\1>", text).encode())
try:
    endless(0)
except RecursionError:
    gc.collect()
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(total, digest.hexdigest())
