// SPDX-License-Identifier: GPL-2.0
// usage: node --expose-gc --always-sparkplug --perf-basic-prof-only-functions reuse.js
// Lets functions die, and fills their memory with regular expressions, which that map leaves
// out. Then prints READY PID, waits for a line, and checks that the expressions still work.
'use strict';
const fs = require('fs');

function survivor(text) {
  return text.length;
}

function litter() {
  for (let n = 0; n < 120; n++)
    (0, eval)(`(function dead${n}(a) { return ${'a * a + '.repeat(n % 9)}${n}; })`)(n);
}

litter();
for (let n = 0; n < 10; n++) gc();
const expressions = Array.from({length: 120}, (_, n) => new RegExp(`^id${n}-([a-f]+|\\d{2,})$`));
const matchAll = () => expressions.reduce(
  (sum, expression, n) => sum + survivor(expression.exec(`id${n}-beef`)[1]), 0);
for (let n = 0; n < 3; n++) matchAll();

fs.writeSync(1, `READY ${process.pid}\n`);
fs.readSync(0, Buffer.alloc(80));
fs.writeSync(1, `survivor: ${matchAll() / 'beef'.length} calls\n`);
