import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import {
  GetObjectCommand,
  HeadObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
} from '@aws-sdk/client-s3';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { behavesAsRemote, colleague } from '../remote/behaviour.ts';
import { command } from '../support/engine.ts';
import { startProxy } from '../support/http.ts';
import { CREDENTIALS, startS3 } from './servers.ts';

let server;
beforeAll(async () => {
  server = await startS3();
  return server.stop;
});

let count = 0;
function createRemote(env = {}) {
  const prefix = `cache/${count++}`;
  const send = (Command, name, more) =>
    server.client.send(new Command({ Bucket: 'lab', Key: `${prefix}/${name}`, ...more }));
  return {
    url: `s3://lab/${prefix}`,
    env: { ...server.env, ...env },
    names: async () =>
      (await send(ListObjectsV2Command, '', { Prefix: `${prefix}/` })).Contents.map(({ Key }) => Key),
    read: async (name) => (await send(GetObjectCommand, name)).Body.transformToByteArray(),
    write: (name, Body) => send(PutObjectCommand, name, { Body }),
    // The tag of an object that went up in parts ends in their number.
    checkLarge: async (name) => expect((await send(HeadObjectCommand, name)).ETag).toMatch(/-3"$/),
  };
}

behavesAsRemote(createRemote);

const FILES = { 'pipeline.yaml': { nodes: { make: command('echo a > a', [], ['a']) } } };

/** Stands before the server, and cuts as many connections as `outage.cuts` says. */
async function flakyEndpoint(outage) {
  const proxy = createServer((socket) => {
    if (outage.cuts-- > 0) return socket.destroy();
    const onward = connect(Number(new URL(server.env.AWS_ENDPOINT_URL).port), '127.0.0.1');
    for (const end of [socket, onward]) end.on('error', () => undefined);
    return socket.pipe(onward).pipe(socket);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  return { AWS_ENDPOINT_URL: `http://127.0.0.1:${proxy.address().port}` };
}

test('a short outage is sat out', async () => {
  const remote = createRemote();
  await colleague(remote, FILES).run();
  const env = { ...remote.env, ...(await flakyEndpoint({ cuts: 4 })) };
  expect(await colleague({ ...remote, env }, FILES).run()).toMatchObject({ ran: [], stderr: '' });
});

test('after a long one the run goes on locally, and pushes later', async () => {
  const outage = { cuts: Number.POSITIVE_INFINITY };
  const project = colleague(createRemote(await flakyEndpoint(outage)), FILES);
  const report = await project.run();
  outage.cuts = 0;
  expect(report.ran).toEqual(['make']);
  expect(report.stderr).toMatch(/the server cannot be reached .* The run goes on locally/);
  expect(await project.transfer('push')).toMatchObject({ uploaded: { records: 1, blobs: 1 } });
});

test('a server with a name of its own is reached by path, through a proxy, in parts too', async () => {
  const proxy = await startProxy();
  const endpoint = server.env.AWS_ENDPOINT_URL.replace('127.0.0.1', 'minio.test');
  const remote = createRemote({ AWS_ENDPOINT_URL: endpoint, HTTP_PROXY: proxy.url });
  const files = {
    big: randomBytes(9e6),
    'pipeline.yaml': { nodes: { make: command('cp big a', ['big'], ['a']) } },
  };
  const first = await colleague(remote, files).run();
  expect(first.remote.uploaded.bytes, first.stderr).toBe(9e6);
  expect(await colleague(remote, files).run()).toMatchObject({ ran: [], stderr: '' });
  expect(proxy.asked.filter((url) => !url.startsWith(`${endpoint}/lab/`))).toEqual([]);
});

test('credentials and the endpoint may come from a profile', async () => {
  const config = [
    '[profile lab]',
    `aws_access_key_id = ${CREDENTIALS.accessKeyId}`,
    `aws_secret_access_key = ${CREDENTIALS.secretAccessKey}`,
    `endpoint_url = ${server.env.AWS_ENDPOINT_URL}`,
  ].join('\n');
  const remote = { ...createRemote(), env: { AWS_PROFILE: 'lab', AWS_CONFIG_FILE: 'config' } };
  expect((await colleague(remote, { ...FILES, config }).run()).remote.uploaded.records).toBe(1);
});

test.each([
  [{}, '✓ make'],
  [{ AWS_SECRET_ACCESS_KEY: 'wrong-secret-key' }, 'the secret key is wrong'],
  [{ AWS_ACCESS_KEY_ID: 'wrong-access-key' }, 'does not know the access key'],
  [{ AWS_ACCESS_KEY_ID: '', AWS_SECRET_ACCESS_KEY: '' }, 'there are no credentials'],
])('with %j, no credential reaches a log, a record or a report', async (env, message) => {
  const remote = createRemote(env);
  const project = colleague(remote, FILES);
  const { stdout, stderr } = await project.pipe('run', 'pipeline.yaml', '--json', '--verbose');
  expect(stderr).toContain(message);
  expect((await project.start(['report', 'pipeline.yaml'], { env: remote.env }).done).status).toBe(0);
  const written = readdirSync(project.folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'utf8'));
  expect(written.join()).toContain('<html');
  expect([stdout, stderr, ...written].join()).not.toMatch(/-(secret|access)-key/);
});
