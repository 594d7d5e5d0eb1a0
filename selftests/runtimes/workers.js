// SPDX-License-Identifier: GPL-2.0
// Calls a function in its main thread, in a worker and in a child, and prints its own options.
'use strict';
const { fork } = require('child_process');
const { Worker, isMainThread } = require('worker_threads');

function work(item) {
  return item + 1;
}

const calls = !isMainThread ? 200 : process.send ? 30 : 1000;
for (let item = 0; item < calls; ) item = work(item);

if (isMainThread && !process.send) {
  console.log(JSON.stringify(process.execArgv));
  // A Worker throws if it is given any of V8's flags.
  new Worker(__filename, { execArgv: process.execArgv });
  fork(__filename);
}
