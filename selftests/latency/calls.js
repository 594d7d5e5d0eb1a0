// SPDX-License-Identifier: GPL-2.0
// Has two functions compiled, prints READY, and calls them once it has read a line.
'use strict';
const fs = require('fs');

function fibonacci(n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

function checked(n) {
  if (n % 4 === 0) throw n;
  return n;
}

function run(rounds) {
  let sum = 0;
  for (let n = 0; n < rounds; n++) {
    try {
      sum += fibonacci(3) + checked(n, 'more', 'arguments');
    } catch {
      sum--;
    }
  }
  return sum;
}

const tier = process.argv[2];
for (const each of [fibonacci, checked]) %PrepareFunctionForOptimization(each);
run(8);
for (const each of [fibonacci, checked]) {
  if (tier === 'baseline') %CompileBaseline(each);
  else %OptimizeFunctionOnNextCall(each);
}
run(8);
fs.writeSync(1, `READY ${process.pid}\n`);
fs.readSync(0, Buffer.alloc(80));
fs.writeSync(1, `${run(100)}\n`);
