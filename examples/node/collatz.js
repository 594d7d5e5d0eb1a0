// SPDX-License-Identifier: GPL-2.0
// A WebAssembly function that counts its own calls. Start it with ./run.
'use strict';
const fs = require('fs');
const measure = require('./workload.js');

const compiled = new WebAssembly.Module(fs.readFileSync(`${__dirname}/collatz.wasm`));
const { walk, calls } = new WebAssembly.Instance(compiled).exports;

measure('collatz', walk, () => calls.value);
