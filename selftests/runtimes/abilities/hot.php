<?php
// SPDX-License-Identifier: GPL-2.0
// See test_runtime_abilities.py.
$calls = 0;

function hot($number) { $GLOBALS["calls"]++; return $number + 1; }

function spin() {
    for ($sum = $turn = 0; $turn < 200000; $turn++)
        $sum ^= $turn * $turn;
    return $sum;
}

function now() { $used = getrusage(); return $used["ru_utime.tv_sec"] + $used["ru_utime.tv_usec"] / 1e6; }

function outer($seconds) {
    for ($end = now() + $seconds; now() < $end;)
        $GLOBALS["sum"] = spin();
}

echo "READY\n";
if (trim(fgets(STDIN)) == "spin")
    outer(0.3);
for ($turn = 0; $turn < 300; $turn++)
    hot(4242);
echo "hot: $calls calls\n";
