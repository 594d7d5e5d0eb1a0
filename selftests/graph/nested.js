// SPDX-License-Identifier: GPL-2.0
// Prints READY, and for a line of input calls descend(2). The innermost call goes on to libc.
'use strict';
const fs = require('fs');

function descend(n) {
  return (n ? descend(n - 1) : process.getegid()) + 1;
}

for (let call = 0; call < 10; call++) descend(2);
fs.writeSync(1, `READY ${process.pid}\n`);
fs.readSync(0, Buffer.alloc(80));
descend(2);
fs.writeSync(1, 'done\n');
