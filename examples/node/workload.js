// SPDX-License-Identifier: GPL-2.0
'use strict';
const fs = require('fs');

// Has `batch` make CALLS calls to `name`, and prints how many `counter` saw.
// With --wait, first prints READY PID and waits for a line or the end of input.
module.exports = function measure(name, batch, counter) {
  const words = process.argv.slice(2);
  const calls = Number(words.find((word) => word !== '--wait') ?? 1000);

  if (words.includes('--wait')) {
    fs.writeSync(1, `READY ${process.pid}\n`);
    fs.readSync(0, Buffer.alloc(80));
  }
  const before = counter();
  batch(calls);
  fs.writeSync(1, `${name}: ${counter() - before} calls\n`);
};
