// SPDX-License-Identifier: GPL-2.0
// Calls functions until V8 has taken them through its tiers by itself, and prints their calls.
'use strict';
const calls = new Int32Array(4);

function small(item) {
  calls[0]++;
  return item + 1;
}

// V8 changes tier in the middle of its loop.
function looping(turns) {
  calls[1]++;
  let sum = 0;
  for (let turn = 0; turn < turns; turn++) sum = (sum + turn) | 0;
  return sum;
}

function* pair(item) {
  calls[2]++;
  yield item;
  yield item;
}

async function later() {
  calls[3]++;
  await null;
}

for (let item = 0; item < 6000; item++) small(item);
small('deoptimises it');
for (let item = 0; item < 100; item++) small(item);
for (let round = 0; round < 5; round++) looping(2e6);
for (let round = 0; round < 5; round++) [[...pair(round)], later()];
['small', 'looping', 'pair', 'later'].forEach((name, at) => console.log(`${name}: ${calls[at]} calls`));
