// SPDX-License-Identifier: GPL-2.0
// usage: node shop.js [REQUESTS]
//
// A small HTTP service, one in ten of whose requests is slow. It brings its own customer, and
// with no number runs until it is killed.
'use strict';
const http = require('http');
const customer = require('./customer.js');

const coupons = Array.from({ length: 50000 }, (_, n) => ({ code: `save-${n}`, percent: n % 30 }));

function findCoupon(code) {
  for (const coupon of coupons) {
    if (coupon.code.toUpperCase() === code) return coupon;
  }
  return undefined;
}

function checkout(items, code) {
  const percent = findCoupon(code)?.percent ?? 0;
  return JSON.stringify({ items, percent, cents: items * 5 * (100 - percent) });
}

function serve(request, response) {
  const query = new URL(request.url, 'http://shop').searchParams;
  response.end(checkout(Number(query.get('items')), query.get('coupon')));
}

const server = http.createServer(serve).listen(0, '127.0.0.1', () => {
  customer(server.address().port, process.argv[2]);
});
