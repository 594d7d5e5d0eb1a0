// SPDX-License-Identifier: GPL-2.0
// usage: node [--allow-natives-syntax] values.js
// Passes values of every kind to echo(), and prints them. With that flag, echo() is optimised.
'use strict';
const fs = require('fs');

function echo(value, position) {
  return value;
}

// The compiler cannot fold these, so V8 builds ropes and slices of them.
const [user, page] = ['/users/', 'profile-picture'].map((text) => Buffer.from(text).toString());
const flattened = user + page + '.png';
/x/.test(flattened);

const values = [
  0, 42, -7, 2 ** 31, 2.5, -0.125, true, false, null, undefined,
  '', 'cart', 'café', '日本語 😀', 'say "a,b"\n',
  user + page, user + 1234567 + '/' + page, flattened, flattened.slice(7, 22),
  'x'.repeat(1000).split('').join(''), {an: 'object'},
];
if (process.execArgv.includes('--allow-natives-syntax'))
  eval('%PrepareFunctionForOptimization(echo); %OptimizeFunctionOnNextCall(echo)');
values.forEach((value, at) => echo(value, at));
fs.writeSync(1, `${JSON.stringify(values)}\n`);
