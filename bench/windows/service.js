// SPDX-License-Identifier: GPL-2.0
// An HTTP service and its client, over a socket file. Nearly all of its hot code is node's own.
// It prints the digest of a round of requests once it is warm, and again for each line of input.
'use strict';
const assert = require('assert');
const crypto = require('crypto');
const http = require('http');
const path = require('path');
const readline = require('readline');
const { Readable, pipeline } = require('stream');
const util = require('util');
const zlib = require('zlib');

const WARM_ROUNDS = 30, REQUESTS = 100;
const socketPath = 'service.socket';
const agent = new http.Agent({ keepAlive: true });

const server = http.createServer(async (request, response) => {
  const url = new URL(request.url, 'http://service');
  const order = JSON.parse(Buffer.concat(await request.toArray()));
  const lines = order.items.map((item) => util.format(
    '%s %d %o\n', path.join(url.pathname, '..', item.name), url.searchParams.get('page'), item));
  assert.deepStrictEqual(structuredClone(order), order);
  response.setHeader('Content-Encoding', 'gzip');
  pipeline(Readable.from(lines), zlib.createGzip(), response, assert.ifError);
});

function ask(page) {
  const items = Array.from({ length: 1 + page % 4 },
    (_, index) => ({ name: `item ${index}`, price: page / 8, tags: ['a', index] }));
  const options = { socketPath, agent, method: 'POST', path: `/orders/new?page=${page}` };
  return new Promise((resolve) => {
    http.request(options, (response) => resolve(response.pipe(zlib.createGunzip()).toArray()))
      .end(JSON.stringify({ items }));
  });
}

async function round() {
  const digest = crypto.createHash('sha256');
  for (let page = 0; page < REQUESTS; page++) digest.update(Buffer.concat(await ask(page)));
  return digest.digest('hex');
}

server.listen(socketPath, async () => {
  for (let count = 0; count < WARM_ROUNDS; count++) await round();
  console.log(await round());
  for await (const _ of readline.createInterface({ input: process.stdin })) console.log(await round());
  agent.destroy();
  server.close();
});
