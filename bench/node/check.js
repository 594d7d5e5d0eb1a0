// SPDX-License-Identifier: GPL-2.0
// usage: node check.js NODE_MODULES [--wait]
// Has the TypeScript compiler check zod, and prints the seconds of CPU time that this took.
// With --wait, it waits for a line before and after.
'use strict';
const fs = require('fs');

const [, , modules, waits] = process.argv;
const wait = () => waits && fs.readSync(0, Buffer.alloc(80));

if (waits) fs.writeSync(1, 'READY\n');
wait();
const ts = require(`${modules}/typescript`);
const program = ts.createProgram([`${modules}/zod/src/v3/types.ts`], {
  noEmit: true, strict: true, skipLibCheck: true, types: [], lib: ['lib.es2022.d.ts'],
  target: ts.ScriptTarget.ES2022, moduleResolution: ts.ModuleResolutionKind.Node10,
});
ts.getPreEmitDiagnostics(program);
const { user, system } = process.cpuUsage();
fs.writeSync(1, `${(user + system) / 1e6}\n`);
wait();
