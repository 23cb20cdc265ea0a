// How the bucket is addressed. The server here plays the proxy too, so that no name is looked up.
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { parseAddress } from '../../src/engine/remote/bucket.ts';
import { allWritten, startServer } from '../support/http.ts';
import { createProject, reportOf } from '../support/project.ts';

const KEYS = { AWS_ACCESS_KEY_ID: 'key', AWS_SECRET_ACCESS_KEY: 'secret' };
const make = { type: 'command', run: 'echo a > a', outputs: ['a'] };

/** Serves the objects whose URLs start with `base`, and refuses any other request with `code`. */
async function service(base, code) {
  const objects = new Map();
  const { url, server, requests } = await startServer(async (request, response) => {
    const [name, body] = [request.url.split('?')[0], await buffer(request)];
    const fail = (status, why) => response.writeHead(status).end(`<Error><Code>${why}</Code></Error>`);
    if (!name.startsWith(base)) return fail(403, code);
    if (request.method === 'PUT') return objects.set(name, body) && response.end();
    return objects.has(name) ? response.end(objects.get(name)) : fail(404, 'NoSuchKey');
  });
  return { url, server, requests, objects };
}

async function run(env, config = '') {
  const project = createProject({ config, 'pipeline.yaml': { nodes: { make } } });
  const words = ['run', 'pipeline.yaml', '--json', '--remote', 's3://lab/cache'];
  const done = await project.start(words, { env: { ...KEYS, AWS_CONFIG_FILE: 'config', ...env } }).done;
  return { ...reportOf(done), written: allWritten(project, done) };
}

test.each([
  ['by path', 'http://s3.test/lab/cache/', 'NoSuchBucket', ''],
  ['by host', 'http://lab.s3.test/cache/', 'PathStyleDomainForbidden', ''],
  [
    'as a profile says',
    'http://lab.s3.test/cache/',
    'AccessDenied',
    '[default]\ns3 =\n  addressing_style = virtual',
  ],
])('a service is addressed %s', async (_, base, code, config) => {
  const { url, objects } = await service(base, code);
  const { stderr } = await run({ AWS_ENDPOINT_URL: 'http://s3.test', HTTP_PROXY: url }, config);
  expect(objects.size, stderr).toBe(2);
});

test('Amazon is addressed by host', async () => {
  const { url, server } = await service();
  const hosts = new Set();
  server.on('connect', (request, socket) => hosts.add(request.url) && socket.end('HTTP/1.1 407 No\r\n\r\n'));
  const { stderr } = await run({ AWS_REGION: 'eu-west-1', HTTPS_PROXY: url });
  expect([...hosts]).toEqual(['lab.s3.eu-west-1.amazonaws.com:443']);
  expect(stderr).toContain('the proxy wants another user or password');
});

test('a password in the endpoint is refused, and written nowhere', async () => {
  const { url, requests } = await service();
  const { stderr, written } = await run({ AWS_ENDPOINT_URL: url.replace('//', '//me:hush@') });
  expect(stderr).toContain('Credentials belong in AWS_ACCESS_KEY_ID');
  expect(written).not.toContain('hush');
  expect(requests).toEqual([]);
});

test.each([
  's3://me:hush@lab/cache',
  's3:/me:hush@lab',
  'me:hush@host/cache',
  ' https://me:hush@host',
  'file:///cache?token=hush',
])('the remote "%s" is refused, and not repeated', (text) => {
  expect(() => parseAddress(text)).toThrow(/^(?!.*hush).*s3:\/\/BUCKET/);
});
