// SPDX-License-Identifier: GPL-2.0
// usage: node --max-opt=0 leftovers.js
// Prints READY PID and waits for a line. Then has builtins run where the interpreter's frame of
// earlier() has just been, so that what is left of it lies in their own frames.
'use strict';
const fs = require('fs');

function earlier() {
  for (let turn = 0; turn < 300; turn++);
}

function visit() {
  for (let turn = 0; turn < 100; turn++);
  return true;
}

fs.writeSync(1, `READY ${process.pid}\n`);
fs.readSync(0, Buffer.alloc(80));
const items = Array(3000).fill(1);
const few = [1];
for (const start = process.cpuUsage(); process.cpuUsage(start).user < 4e5; ) {
  for (let round = 0; round < 100; round++) {
    earlier(0), few.forEach(visit);
    earlier(0), few.every(visit);
    earlier(0), few.find(visit);
    earlier(0), items.indexOf(2.5);
    earlier(0), JSON.parse('[1, 2, 3]');
    earlier(0), Reflect.ownKeys(few);
  }
}
fs.writeSync(1, 'done\n');
fs.readSync(0, Buffer.alloc(80));
