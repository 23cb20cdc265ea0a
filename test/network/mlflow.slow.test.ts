// What pipe asks of a tracking server under each of MLflow's settings. trackers.slow.test.ts has the real server.
import { rmSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { allWritten, PEM, startProxy, startServer } from '../support/http.ts';
import { createProject } from '../support/project.ts';

const FILES = { 'pipeline.yaml': { nodes: { work: { type: 'command', run: 'true' } } } };
let project;
let folder;
beforeAll(async () => {
  project = createProject(FILES, { keep: true });
  ({ folder } = await project.run());
});
afterAll(() => project.remove());

/** `misbehave(request, response, count)` gives true for a request that it has answered. */
async function tracker({ misbehave = () => false, ...options } = {}) {
  rmSync(`${folder}/mlflow.json`, { force: true });
  const created = [];
  const server = await startServer(async (request, response) => {
    const body = await text(request);
    if (misbehave(request, response, server.requests.length)) return;
    if (request.url.endsWith('runs/create')) created.push(JSON.parse(body));
    const query = new URL(request.url, server.url).searchParams;
    const experiment = { name: 'seven', experiment_id: `id-${query.get('experiment_name')}` };
    const info = { run_id: query.get('run_id') ?? 'new', experiment_id: 'theirs' };
    response.end(JSON.stringify({ experiment, run: { info } }));
  }, options);
  return { ...server, created };
}

const send = (url, env) =>
  project.start(['mlflow', '--to', url], { env: { HOME: project.folder, ...env } }).done;

test('a run goes where the variables say, once to each place', async () => {
  const { url, created, requests } = await tracker();
  const page = async (env) => (await send(url, env)).stdout.trim().split('#')[1];
  expect(await page({ MLFLOW_EXPERIMENT_NAME: 'mine' })).toBe('/experiments/id-mine/runs/new');
  expect(await page()).toBe('/experiments/id-mine/runs/new');
  expect(await page({ MLFLOW_RUN_ID: 'given' })).toBe('/experiments/theirs/runs/given');
  const env = { MLFLOW_EXPERIMENT_ID: '7', MLFLOW_WORKSPACE: 'team', MLFLOW_RUN_CONTEXT: '{"by": "me"}' };
  expect(await page(env)).toBe('/experiments/7/runs/new');
  expect(requests.at(-1).headers['x-mlflow-workspace']).toBe('team');
  expect((await send(url, { ...env, MLFLOW_EXPERIMENT_NAME: 'mine' })).stderr).toContain('Unset one');
  expect(created.map(({ experiment_id }) => experiment_id)).toEqual(['id-mine', '7']);
  expect(created[1].tags).toContainEqual({ key: 'by', value: 'me' });
});

test("credentials have MLflow's order", async () => {
  const { url, requests } = await tracker();
  const heard = async (...given) => (await send(...given)) && requests.at(-1).headers.authorization;
  const env = { MLFLOW_TRACKING_TOKEN: 'token', MLFLOW_TRACKING_USERNAME: 'me' };
  expect(await heard(url, env)).toBe('Bearer token');
  project.write({
    'home/.mlflow/credentials':
      '[mlflow]\r\nmlflow_tracking_username = filed\r\nmlflow_tracking_password = a#b;c\r\n',
  });
  env.HOME = project.path('home');
  expect(await heard(url, env)).toBe(`Basic ${btoa('me:a#b;c')}`);
  expect(await heard(url.replace('//', '//you:100%@'), env)).toBe(`Basic ${btoa('you:100%')}`);
});

test('TLS takes an authority and a certificate of its own, through a proxy too', async () => {
  const { url } = await tracker({ tls: { requestCert: true } });
  const proxy = await startProxy();
  const own = { MLFLOW_TRACKING_CLIENT_CERT_PATH: PEM };
  expect((await send(url, own)).stderr).toContain('self-signed certificate');
  expect(await send(url, { ...own, MLFLOW_TRACKING_INSECURE_TLS: 'true' })).toMatchObject({ status: 0 });
  const env = { ...own, MLFLOW_TRACKING_SERVER_CERT_PATH: PEM, HTTPS_PROXY: proxy.url };
  expect(await send(url, env)).toMatchObject({ status: 0 });
  expect(proxy.asked).not.toEqual([]);
});

test('a port that browsers refuse is reached', async () => {
  // Any of them that is free.
  const { url } = await Promise.any([6000, 6566, 6665, 6697, 10080].map((port) => tracker({ port })));
  expect(await send(url)).toMatchObject({ status: 0 });
});

test('a busy or a silent server is asked again as often as the variables say', async () => {
  const misbehave = (_, response, count) => count === 2 || (count < 4 && response.writeHead(503).end());
  const { url, requests } = await tracker({ misbehave });
  const env = { MLFLOW_HTTP_REQUEST_MAX_RETRIES: '1', MLFLOW_HTTP_REQUEST_TIMEOUT: '1' };
  expect((await send(url, env)).stderr).toContain('did not answer (waited 1 s)');
  expect(requests).toHaveLength(2);
  expect(await send(url)).toMatchObject({ status: 0 });
});

test('a token does not follow a redirect to another origin', async () => {
  const other = await tracker();
  const { url } = await startServer((request, response) =>
    response.writeHead(307, { location: other.url + request.url }).end(),
  );
  expect(await send(url, { MLFLOW_TRACKING_TOKEN: 'hush' })).toMatchObject({ status: 0 });
  expect(other.created).toHaveLength(1);
  expect(other.requests.filter(({ headers }) => headers.authorization)).toEqual([]);
});

test('a password in the address is written nowhere, even if the server repeats it', async () => {
  const refuse = ({ headers }, response) =>
    response.writeHead(401).end(JSON.stringify({ message: `Not hush, nor ${headers.authorization}` }));
  const url = (await startServer(refuse)).url.replace('//', '//me:hush@');
  const wait = { type: 'command', run: 'until [ -e go ]; do sleep 0.1; done' };
  const own = createProject({ 'pipeline.yaml': { nodes: { wait } } });
  const started = own.start(['run', 'pipeline.yaml', '--json', '--verbose', '--mlflow', url]);
  await expect
    .poll(() => started.printed.stderr, { timeout: 60_000 })
    .toContain('401: Not ***, nor Basic ***');
  own.write({ go: '' });
  expect(allWritten(own, await started.done)).not.toContain('hush');
});

test.each([
  [{ MLFLOW_TRACKING_AWS_SIGV4: 'true' }, 'as MLFLOW_TRACKING_AWS_SIGV4 asks'],
  [{ MLFLOW_TRACKING_URI: 'http://me:hush#@127.0.0.1' }, 'Check MLFLOW_TRACKING_URI'],
])('with %j, a run says why it sends nothing', async (env, message) => {
  const { url, requests } = await tracker();
  const { stderr } = await createProject(FILES).start(['run', 'pipeline.yaml'], {
    env: { MLFLOW_TRACKING_URI: url, ...env },
  }).done;
  expect(stderr).toContain(message);
  expect(stderr).not.toContain('hush');
  expect(requests).toEqual([]);
});
