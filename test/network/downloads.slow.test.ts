import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { proxyFor } from '../../src/common/http/proxies.ts';
import { allWritten, PEM, startProxy, startServer } from '../support/http.ts';
import { createProject } from '../support/project.ts';

const TEXT = 'some text';
const TRUSTING = { NODE_EXTRA_CA_CERTS: PEM };
const giveText = (_, response) => response.end(TEXT);
const redirectTo = (location) => (_, response) => response.writeHead(302, { location }).end();

function projectFor(url) {
  const inputs = [{ url, sha256: createHash('sha256').update(TEXT).digest('hex') }];
  const copy = { type: 'command', run: 'cp "$PIPE_DOWNLOAD_1" out', inputs, outputs: ['out'] };
  return createProject({ 'pipeline.yaml': { nodes: { copy } } });
}

async function download(url, env) {
  const project = projectFor(url);
  const done = await project.start(['run', 'pipeline.yaml'], { env }).done;
  return {
    ...done,
    text: done.status === 0 ? project.read('out') : done.stderr,
    written: allWritten(project, done),
  };
}

test('HTTPS works with a certificate that is trusted, and with no other', async () => {
  const { url, requests } = await startServer(giveText, { tls: {} });
  expect((await download(`${url}/a`)).text).toMatch(/could not be downloaded: self-signed certificate/);
  expect(requests).toHaveLength(0);
  expect((await download(`${url}/a`, TRUSTING)).text).toBe(TEXT);
});

test('a redirect is encoded once, whether it holds UTF-8 or is encoded already', async () => {
  const target = await startServer(giveText);
  const { url } = await startServer(
    redirectTo(Buffer.from(`${target.url}/é 日%20%E9?q=ü`).toString('latin1')),
  );
  expect((await download(`${url}/a`)).text).toBe(TEXT);
  expect(target.requests[0].url).toBe('/%C3%A9%20%E6%97%A5%20%E9?q=%C3%BC');
});

test.each([
  ['http_proxy', 'http://data.test'],
  ['HTTPS_PROXY', 'https://data.test'],
  ['https_proxy', 'https://127.0.0.1'],
])('%s leads to %s, and its password nowhere', async (variable, origin) => {
  const { port } = await startServer(giveText, { tls: origin.startsWith('https') && {} });
  const proxy = await startProxy({ login: 'me:hush@1' });
  const env = { ...TRUSTING, DEBUG: '*', [variable]: proxy.url.replace('//', '//me:hush%401@') };
  const { text, written } = await download(`${origin}:${port}/a`, env);
  expect(text).toBe(TEXT);
  expect(proxy.asked).toHaveLength(1);
  expect(written).not.toContain('hush');
});

test('a proxy that refuses is named without its password, and NO_PROXY goes round it', async () => {
  const { url } = await startServer(giveText, { tls: {} });
  const proxy = await startProxy({ login: 'me:right' });
  const env = { ...TRUSTING, HTTPS_PROXY: proxy.url.replace('//', '//me:hush@') };
  const { text, written } = await download(`${url}/a`, env);
  expect(text).toMatch(/answered 407 .*, through the proxy 127.0.0.1:\d+\./);
  expect(written).not.toContain('hush');
  expect((await download(`${url}/a`, { ...env, NO_PROXY: '127.0.0.1' })).text).toBe(TEXT);
});

test('a proxy that never answers does not hold up Ctrl-C', async () => {
  const { url, server } = await startServer(giveText);
  const { child, done } = projectFor('https://data.test/a').start(['run', 'pipeline.yaml'], {
    env: { HTTPS_PROXY: url },
  });
  const [, socket] = await once(server, 'connect');
  socket.on('error', () => undefined);
  child.kill('SIGINT');
  expect((await done).status).toBe(130);
  socket.destroy();
});

test('a proxy that is mistyped is told of at once', async () => {
  const { text } = await download('http://data.test/a', { http_proxy: 'ftp://127.0.0.1' });
  expect(text).toContain('http_proxy must be like');
  expect(text).not.toContain('Trying again');
});

test('credentials follow a redirect within their origin, and not to another port or scheme', async () => {
  const otherPort = await startServer(redirectTo('http://data.test/c'), { tls: {} });
  const plain = await startServer(giveText);
  const places = { '/a': '/b', '/b': 'http://data.test/c', '/port': `https://data.test:${otherPort.port}/` };
  const secure = await startServer(
    (request, response) => redirectTo(places[request.url])(request, response),
    { tls: {} },
  );
  const proxy = await startProxy({ ports: { 80: plain.port, 443: secure.port } });
  for (const path of ['a', 'port'])
    expect(
      (await download(`https://me:p%25w@data.test/${path}`, { ...TRUSTING, ALL_PROXY: proxy.url })).text,
    ).toBe(TEXT);
  const heard = ({ requests }) => requests.map(({ headers }) => headers.authorization);
  expect(heard(secure)).toEqual(Array(3).fill(`Basic ${btoa('me:p%w')}`));
  expect([...heard(plain), ...heard(otherPort)]).toEqual([undefined, undefined, undefined]);
});

test.each([
  ['lab.test', 'https://lab.test', true],
  ['other.test, LAB.test', 'https://a.lab.test', true],
  ['.lab.test', 'https://a.lab.test', true],
  ['lab.test', 'https://slab.test', false],
  ['lab.test:443', 'https://lab.test', true],
  ['lab.test:443', 'https://lab.test:9000', false],
  ['10.0.0.0/8', 'https://10.1.2.3', true],
  ['10.0.0.0/8', 'https://11.1.2.3', false],
  ['::1', 'https://[::1]:5000', true],
  ['*', 'https://lab.test', true],
])('with NO_PROXY=%s, %s is reached directly: %s', (no_proxy, url, isDirect) => {
  expect(proxyFor(new URL(url), { HTTPS_PROXY: 'proxy.test:3128', no_proxy })?.href).toBe(
    isDirect ? undefined : 'http://proxy.test:3128/',
  );
});

test.each(['ftp://me:hush@proxy.test', 'http://me:hush#@proxy.test', 'http://me:1/hush@proxy.test'])(
  'the proxy %s is refused, and not repeated',
  (HTTP_PROXY) => {
    expect(() => proxyFor(new URL('http://lab.test'), { HTTP_PROXY })).toThrow(
      /^HTTP_PROXY must be (?!.*hush)/,
    );
  },
);
