// SPDX-License-Identifier: GPL-2.0
// usage: node read_timeline.js UI_FOLDER TIMELINE
//
// Prints, as JSON, what Perfetto's trace processor makes of a timeline. It runs the worker behind
// "Convert to .json" in Perfetto's UI, and stands in for as much of a browser as that needs.
'use strict';
const fs = require('fs');
const path = require('path');
const vm = require('vm');

const [folder, timeline] = process.argv.slice(2);
const from = (name) => fs.readFileSync(path.join(folder, name));
const blob = (bytes) => ({ bytes, size: bytes.length, slice: (...range) => blob(bytes.subarray(...range)) });

Object.assign(globalThis, {
  self: globalThis,
  location: { href: '' },
  importScripts() {},
  addEventListener() {},
  XMLHttpRequest: class {
    open(method, name) { this.response = from(name); }
    send() {}
  },
  FileReaderSync: class {
    readAsArrayBuffer({ bytes }) { return Uint8Array.from(bytes).buffer; }
  },
  postMessage(message) {
    if (message.kind === 'downloadFile') process.stdout.write(Buffer.from(message.buffer));
    if (message.kind === 'updateStatus') console.error(message.status);
  },
});
delete globalThis.fetch;

vm.runInThisContext(from('traceconv_bundle.js').toString());
self.onmessage({
  data: { kind: 'ConvertTraceAndDownload', format: 'json', trace: blob(fs.readFileSync(timeline)) },
});
