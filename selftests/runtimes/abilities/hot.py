# SPDX-License-Identifier: GPL-2.0
"""See test_runtime_abilities.py."""

import sys
import time

calls = 0


def hot(number):
    global calls
    calls += 1
    return number + 1


def spin():
    return sum([turn * turn % 7 for turn in range(20000)])


def outer(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        spin()


print("READY", flush=True)
if sys.stdin.readline().strip() == "spin":
    outer(0.3)
for _ in range(300):
    hot(4242)
print(f"hot: {calls} calls")
