// Part of tests/bench: times requests to a local site through a running device's proxy, and without
// it. Its argument is the device's profile. Prints what the proxy adds to a new connection with its
// first request, and to a later request, as medians in milliseconds.

import { once } from 'node:events';
import { readFileSync, readlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';

const RUNS = 500;
const browser = readlinkSync(`${process.argv[2]}/SingletonLock`).split('-').at(-1);
const proxyPort = Number(
  /http=socks5:[^:]*:(\d+)/.exec(readFileSync(`/proc/${browser}/cmdline`, 'utf8'))[1],
);
const site = createServer((_, response) => response.end('ok'));
await once(site.listen(0, '127.0.0.1'), 'listening');
const { port } = site.address();

async function exchange(socket, bytes) {
  socket.write(bytes);
  await once(socket, 'data');
}

async function visit(isProxied) {
  const begun = performance.now();
  const socket = connect({ port: isProxied ? proxyPort : port, host: '127.0.0.1', noDelay: true });
  if (isProxied) {
    await exchange(socket, Uint8Array.of(5, 1, 0));
    await exchange(
      socket,
      Uint8Array.of(5, 1, 0, 3, 9, ...new TextEncoder().encode('127.0.0.1'), port >> 8, port & 255),
    );
  }
  const request = `GET / HTTP/1.1\r\nHost: 127.0.0.1:${port}\r\n\r\n`;
  await exchange(socket, request);
  const first = performance.now();
  await exchange(socket, request);
  socket.destroy();
  return [first - begun, performance.now() - first];
}

const [direct, proxied] = [[], []];
for (let run = 0; run < RUNS; run++) {
  direct.push(await visit(false));
  proxied.push(await visit(true));
}
const median = (visits, part) =>
  visits.map((times) => times[part]).toSorted((a, b) => a - b)[RUNS >> 1];
console.log(...[0, 1].map((part) => median(proxied, part) - median(direct, part)));
site.close().closeAllConnections();
