// SPDX-License-Identifier: GPL-2.0
// usage: node --allow-natives-syntax --always-sparkplug --wasm-tiering-budget=1000 tiers.js WASM
// Takes a JavaScript and a WebAssembly function through V8's tiers, and prints their calls.
'use strict';
const fs = require('fs');

const OPTIMIZED = 1 << 4;
let calls = 0;

function hot(item) {
  calls++;
  return item + 1;
}

function drive(count, item, optimized) {
  for (let i = 0; i < count; i++) hot(item);
  if (Boolean(%GetOptimizationStatus(hot) & OPTIMIZED) !== optimized)
    throw new Error(`hot() is in the wrong tier after ${calls} calls`);
}

%NeverOptimizeFunction(drive);
%PrepareFunctionForOptimization(hot);
drive(10, 1, false);
%OptimizeFunctionOnNextCall(hot);
drive(200, 1, true);
drive(1, 'no number', false);
drive(30, 1, false);
%PrepareFunctionForOptimization(hot);
%OptimizeFunctionOnNextCall(hot);
drive(4000, 1, true);
fs.writeSync(1, `hot: ${calls} calls\n`);

const instance = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(process.argv[2])));
instance.exports.walk(50);
// That has spent its budget. V8 lists the new tier from its event loop.
const map = `/tmp/perf-${process.pid}.map`;
(function finish() {
  if (!fs.readFileSync(map, 'latin1').includes('collatz-0-turbofan')) return setTimeout(finish, 1);
  instance.exports.walk(600);
  fs.writeSync(1, `collatz: ${instance.exports.calls.value} calls\n`);
})();
