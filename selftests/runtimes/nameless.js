// SPDX-License-Identifier: GPL-2.0
// Calls WebAssembly that has no name section. Two modules export function 0 under different names.
'use strict';

const sized = (bytes) => [bytes.length, ...bytes];
const section = (id, ...items) => [id, ...sized([items.length, ...items.flat()])];
const [I32, LOCAL_GET, CALL, I32_CONST, I32_ADD, END] = [0x7f, 0x20, 0x10, 0x41, 0x6a, 0x0b];

function exporting(name) {
  const bytes = Uint8Array.from([
    ...Buffer.from('\0asm\x01\0\0\0'),
    ...section(1, [0x60, 1, I32, 1, I32]),
    ...section(3, [0], [0]),
    ...section(7, [...sized([...Buffer.from(name)]), 0, 0]),
    ...section(10, sized([0, LOCAL_GET, 0, CALL, 1, END]),
               sized([0, LOCAL_GET, 0, I32_CONST, 1, I32_ADD, END])),
  ]);
  return new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports[name];
}

// node has a native function called deflate too.
for (const [name, calls] of [['step', 300], ['deflate', 40]]) {
  const next = exporting(name);
  let counted = 0;
  while (counted < calls) counted = next(counted);
  console.log(`${name}: ${counted} calls`);
}
