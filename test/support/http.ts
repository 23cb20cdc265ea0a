// Servers and a proxy on loopback, which end with the test.
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer, request as send } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { FIXTURES } from './project.ts';

export const PEM = join(FIXTURES, 'tls/loopback.pem');

/** With `tls`, which holds more options for it, the server speaks HTTPS. */
export async function startServer(answer, { tls, port = 0 } = {}) {
  const pem = readFileSync(PEM);
  const server = tls ? createSecureServer({ cert: pem, key: pem, ca: pem, ...tls }) : createServer();
  const requests = [];
  server.on('request', (request, response) => requests.push(request) && answer(request, response));
  await once(server.listen(port, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const own = server.address().port;
  return { server, requests, port: own, url: `${tls ? 'https' : 'http'}://127.0.0.1:${own}` };
}

/** Takes every name for 127.0.0.1, so that none is looked up. `ports` maps the ports asked for to others. */
export async function startProxy({ login, ports = {} } = {}) {
  const asked = [];
  const isAllowed = ({ url, headers }) =>
    asked.push(url) && (!login || headers['proxy-authorization'] === `Basic ${btoa(login)}`);
  const placeOf = (port) => ({ host: '127.0.0.1', port: ports[port] ?? port });
  const { server, url } = await startServer((request, response) => {
    if (!isAllowed(request)) return response.writeHead(407).end();
    const { port, pathname, search } = new URL(request.url);
    const { method, headers } = request;
    const onward = send({ ...placeOf(port || 80), path: pathname + search, method, headers, agent: false });
    onward.on('response', (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers)));
    request.pipe(onward.on('error', () => response.destroy()));
  });
  server.on('connect', (request, socket) => {
    socket.on('error', () => undefined);
    if (!isAllowed(request)) return socket.end('HTTP/1.1 407 Proxy Authentication Required\r\n\r\n');
    const onward = connect(placeOf(request.url.split(':').at(-1))).on('error', () => socket.destroy());
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(onward).pipe(socket);
  });
  return { url, asked };
}

/** What a command printed, with the name and the text of each of its project's files. */
export function allWritten({ folder }, { stdout, stderr }) {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name));
  return [stdout, stderr, ...files, ...files.map((path) => readFileSync(path, 'latin1'))].join('\n');
}
