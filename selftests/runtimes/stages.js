// SPDX-License-Identifier: GPL-2.0
// usage: node stages.js [--wait]
// Spends three quarters of its work in parse() and a quarter in render(), both through mix(),
// which V8 inlines. The top level is interpreted. With --wait it warms up, prints
// READY PID, and serves once for each line of input.
'use strict';
const fs = require('fs');

function mix(hash, item) {
  hash = Math.imul(hash ^ item, 0x01000193);
  return Math.imul(hash ^ (hash >>> 13), 0x5bd1e995);
}

function parse(hash) {
  for (let item = 0; item < 30000; item++) hash = mix(hash, item);
  return hash & 0xffff;
}

class Page {
  render(hash) {
    for (let item = 0; item < 10000; item++) hash = mix(hash, item);
    return hash & 0xffff;
  }
}

function handle(hash, page) {
  const { user, system } = process.cpuUsage();
  for (let turn = 0; turn < 50; turn++) hash = page.render(parse(hash));
  return (user + system) / 1000;
}

function serve(milliseconds) {
  const page = new Page();
  const start = handle(1, page);
  while (handle(2, page) < start + milliseconds);
}

function idle() {
  return fs.readSync(0, Buffer.alloc(80));
}

if (process.argv[2] === '--wait') {
  serve(100);
  fs.writeSync(1, `READY ${process.pid}\n`);
  while (idle()) {
    serve(400);
    fs.writeSync(1, 'served\n');
  }
} else {
  serve(400);
}
