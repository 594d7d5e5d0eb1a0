// SPDX-License-Identifier: GPL-2.0
// See test_runtime_abilities.py.
const fs = require("fs");
let calls = 0, kept = 0;

function hot(number) { calls++; return number + 1; }

function spin(depth) {
	let sum = depth ? spin(depth - 1) : 0;
	for (let turn = 0; turn < 100000; turn++)
		sum ^= turn * 7;
	return sum;
}

function outer(seconds) {
	for (const start = process.cpuUsage(); process.cpuUsage(start).user < seconds * 1e6;)
		kept ^= spin(5);
}

// V8 compiles warm functions in batches, and the large one fills a batch.
if (process.argv[2] === "warm") {
	const large = new Function("sum", "sum = sum * 3 + 1 & 255;".repeat(500));
	for (let turn = 0; turn < 20; turn++)
		hot(turn);
	for (let turn = 0; turn < 50; turn++)
		large(turn);
	// In node 24 another thread compiles them.
	Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
	calls = 0;
}
fs.writeSync(1, "READY\n");
const line = Buffer.alloc(16);
fs.readSync(0, line);
if (line.includes("spin"))
	outer(0.3);
for (let turn = 0; turn < 300; turn++)
	hot(4242);
fs.writeSync(1, `hot: ${calls} calls\n`);
