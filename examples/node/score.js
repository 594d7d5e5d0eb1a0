// SPDX-License-Identifier: GPL-2.0
// A JavaScript function that counts its own calls. Start it with ./run.
'use strict';
const measure = require('./workload.js');

const tally = new Int32Array(1);

function score(item) {
  tally[0]++;
  return (item & 0xff) ^ (item >> 3);
}

function scoreAll(items) {
  for (let item = 0; item < items; item++) score(item);
}

// Have V8 optimise score() now and not once it is hot, so that all calls run one body.
%PrepareFunctionForOptimization(score);
scoreAll(2);
%OptimizeFunctionOnNextCall(score);
scoreAll(1);

measure('score', scoreAll, () => tally[0]);
