// SPDX-License-Identifier: GPL-2.0
'use strict';
const http = require('http');

// Sends shop.js one request after another, and ends the process after the last.
module.exports = async function customer(port, requests = 'Infinity') {
  if (!/^(\d+|Infinity)$/.test(requests)) {
    console.error(`shop.js takes a number of requests, not '${requests}'`);
    process.exit(2);
  }
  for (let sent = 1; sent <= Number(requests); sent++) {
    const path = `/checkout?items=3&coupon=${sent % 10 ? 'SAVE-200' : 'XMAS'}`;
    await new Promise((done) => {
      http.get({ host: '127.0.0.1', port, path }, (response) => response.resume().on('end', done));
    });
  }
  process.exit();
};
