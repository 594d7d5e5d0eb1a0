// SPDX-License-Identifier: GPL-2.0
// A thousand functions, rule_000 to rule_999, which count their own calls. The higher a rule's
// number, the longer it takes. Start it with ./run.
'use strict';
const measure = require('./workload.js');

const tally = new Int32Array(1);

const rules = Array.from({ length: 1000 }, (_, number) => new Function('tally', `
  return function rule_${String(number).padStart(3, '0')}(state) {
    tally[0]++;
    for (let round = 0; round <= ${number}; round++) state = (state ^ (state >> 7)) + round & 0xffff;
    return state;
  }`)(tally));

function applyRules(calls) {
  let state = 1;
  for (let call = 0; call < calls; call++) state = rules[call % rules.length](state);
}

// Have V8 optimise them now, as it would have in a service that has been running for a while.
for (const rule of rules) %PrepareFunctionForOptimization(rule);
applyRules(2 * rules.length);
for (const rule of rules) %OptimizeFunctionOnNextCall(rule);
applyRules(rules.length);

measure('rules', applyRules, () => tally[0]);
