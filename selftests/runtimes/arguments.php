<?php
// SPDX-License-Identifier: GPL-2.0
// PHP enters a function further on for each argument that it is passed. Each is called 400 times.
const LIMIT = 7;

class Reader {
    function next(&$value = null, $skip = 2, $seen = [LIMIT]) { return $GLOBALS["sum"] += $skip; }
    function mixed($first, $second = "x") { return $GLOBALS["sum"] += $first; }
}

function typed(int $count, string $unit = "kg") { return $GLOBALS["sum"] += $count; }

function rest($first, $second = 1, ...$more) { return $GLOBALS["sum"] += count($more); }

function run(Reader $reader) {
    for ($turn = 0; $turn < 100; $turn++) {
        $reader->next() + $reader->next($value) + $reader->next($value, 1, []) + $reader->next(skip: 3);
        $reader->mixed(1) + $reader->mixed(1, 2) + $reader->mixed(1, 2, 3) + $reader->mixed(...[1]);
        typed(1) + typed(1, "g") + typed("2") + call_user_func("typed", 3);
        rest(1) + rest(1, 2) + rest(1, 2, 3) + array_map("rest", [1])[0];
    }
}

$sum = 0;
run(new Reader);
