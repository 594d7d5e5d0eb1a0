// SPDX-License-Identifier: GPL-2.0
// Takes functions through every tier and back, while the collector moves the objects that their
// code points to, and through exceptions, traps and stack overflows. Needs --expose-gc.
// Once it is warm it prints READY, and waits for input or its end.
'use strict';
const fs = require('fs');

// (func $at (param i32) (result i32) (i32.load (local.get 0)))
// (func $over (param i32 i32) (result i32) (i32.div_s (local.get 0) (local.get 1)))
const wasm = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(
  '0061736d01000000010c0260017f017f60027f7f017f03030200010503010001' +
  '070d020261740000046f76657200010a1102070020002802000b0700200020016d0b', 'hex'))).exports;

function add(a, b) { return a + b; }
function field(object) { return object.x; }
function constant() { return 'constant'; }
function thrower(i) { if (i % 1000 === 0) throw new RangeError(`${i}`); return i & 15; }
function catcher(i) { try { return thrower(i); } catch (error) { return error.message.length; } }
function endless(depth) { return endless(depth + 1) + 1; }
function* counter(limit) { for (let i = 0; i < limit; i++) yield i; }

function choose(i) {
  switch (i & 7) {
    case 0: return 1;
    case 1: return 5;
    case 2: i++; // falls through
    case 3: return i & 31;
    case 4: return 11;
    case 5: return -2;
    case 6: return 4;
    default: return 0;
  }
}

function attempt(action) {
  try { return action(); } catch (error) { return error.name.length; }
}

let sum = 0;
for (let round = 0; round < 6; round++) {
  // Each round's shapes and types undo what was compiled for the last.
  const object = { [`pad${round}`]: round, x: round & 1 ? 1.5 : 2 };
  const made = new Function('o', `return function made(i) { return o.x + i % ${round + 2}; }`)(object);
  for (let i = 0; i < 20000; i++) {
    sum += add(i, round < 3 ? 1 : 0.25) + field(object) + catcher(i) + choose(i) + made(i);
    sum += constant().length + wasm.at(i) + wasm.over(i, 7) + add(1, 2, 3, 4);
  }
  for (const value of counter(1000)) sum += value;
  sum += attempt(() => endless(0)) + attempt(() => wasm.at(1 << 20));
  sum += attempt(() => wasm.over(1, 0)) + add(`${round}`, 'x').length;
  gc();
  if (round === 1) {
    fs.writeSync(1, 'READY\n');
    fs.readSync(0, Buffer.alloc(1));
  }
}
fs.writeSync(1, `${sum}\n`);
fs.readFileSync(0);
