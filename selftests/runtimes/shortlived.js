// SPDX-License-Identifier: GPL-2.0
// usage: node --expose-gc shortlived.js FILE
// Prints READY PID and waits for a line. Then makes functions of one size, runs each briefly and
// has it collected, so that the next takes its memory. FILE gets the times at which each ran, by
// CLOCK_MONOTONIC.
'use strict';
const fs = require('fs');

fs.writeSync(1, `READY ${process.pid}\n`);
fs.readSync(0, Buffer.alloc(80));

const times = {};
for (let number = 100; number <= 200; number++) {
  const name = `brief${number}`;
  const start = process.hrtime.bigint();
  // The longer ones are compiled while they run, and the last outlasts any delay in reading.
  (0, eval)(`(function ${name}(turns) {
    let sum = ${number};
    while (turns--) sum = (sum * 31 + turns) & 0xffff;
    return sum;
  })`)(number === 200 ? 1e8 : number % 4 ? 4e4 : 1e6);
  times[name] = [Number(start) / 1e9, Number(process.hrtime.bigint()) / 1e9];
  if (number % 2) gc();
}
fs.writeFileSync(process.argv[2], JSON.stringify(times));
fs.writeSync(1, 'done\n');
fs.readSync(0, Buffer.alloc(80));
