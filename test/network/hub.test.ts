import {
  existsSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import * as z from 'zod';
import { checkpointLink } from '../../src/common/links.ts';
import { checkpointFolder } from '../../src/engine/hub/index.ts';
import { runPipeline } from '../../src/engine/run.ts';
import { openStore } from '../../src/engine/store/store.ts';
import { defineNode } from '../../src/nodes/define.ts';
import { loadPipeline } from '../../src/pipeline/load.ts';
import { allWritten, startProxy } from '../support/http.ts';
import { filesIn, startHub } from '../support/hub.ts';
import { createProject } from '../support/project.ts';

const NAME = 'hf:acme/tiny';
const REPO = 'hub/models--acme--tiny';
const WEIGHTS = 'model.safetensors';
const MODEL = { 'config.json': '{}', 'tokenizer.json': '{"a": 1}', [WEIGHTS]: 'weights '.repeat(500) };
const TOKEN = 'hf_aSecretOfSomeLength';

const tinyHub = (files = MODEL) => startHub({ 'acme/tiny': files });
const textsIn = (folder) =>
  Object.fromEntries(Object.entries(filesIn(folder)).map(([name, bytes]) => [name, `${bytes}`]));
const fetched = async (name = NAME, options = {}) => textsIn(await checkpointFolder(name, options));
const requestCount = (hub) => hub.api.requests.length + hub.files.requests.length;

/** Whatever has a place in the cache is a whole file of the model, and with a well Hub the rest follows. */
async function expectSound(hub) {
  const blobs = hub.home.path(`${REPO}/blobs`);
  for (const text of Object.values(textsIn(blobs))) expect(Object.values(MODEL)).toContain(text);
  expect(existsSync(hub.home.path(`${REPO}/refs/main`))).toBe(false);
  hub.send = (response, bytes) => response.end(bytes);
  expect(await fetched()).toEqual(MODEL);
}

describe('a model on the Hub', () => {
  test('a commit that another client has noted, and that the Hub does not list, is passed over', async () => {
    const hub = await tinyHub();
    hub.home.write({ [`${REPO}/refs/main`]: 'f'.repeat(40) });
    expect(await fetched()).toEqual(MODEL);
  });

  test('a mirror that describes a newer commit than it has files for gives the files that it has', async () => {
    const hub = await tinyHub();
    hub.described = 'f'.repeat(40);
    expect(await fetched()).toEqual(MODEL);
  });

  test("only its own files are fetched, once, into the layout of Python's cache", async () => {
    const more = { 'modules.json': '[]', '1_Pooling/config.json': '{"mean": true}' };
    const others = [
      'pytorch_model.bin',
      'onnx/model.onnx',
      'onnx/config.json',
      'model.py',
      'vocab.txt',
      'README.md',
    ];
    const hub = await startHub();
    const commit = hub.publish('acme/tiny', {
      ...MODEL,
      ...more,
      ...Object.fromEntries(others.map((name) => [name, name])),
    });
    const events = [];
    const folder = await checkpointFolder(NAME, { listener: (event) => events.push(event) });

    expect(folder).toBe(hub.home.path(`${REPO}/snapshots/${commit}`));
    expect(textsIn(folder)).toEqual({ ...MODEL, ...more });
    expect(hub.home.read(`${REPO}/refs/main`)).toBe(commit);
    // As `echo -n {} | git hash-object --stdin` prints.
    expect(readlinkSync(join(folder, 'config.json'))).toBe(
      '../../blobs/9e26dfeeb6e641a33dae4961196235bdb965b21b',
    );
    expect(events.at(-1)).toEqual({ kind: 'download', url: NAME, done: 4026, total: 4026, isOver: true });
    const before = requestCount(hub);
    expect(await checkpointFolder(NAME)).toBe(folder);
    expect(await checkpointFolder(`${NAME}@${commit}`)).toBe(folder);
    expect(requestCount(hub)).toBe(before);
  });

  test('a name may have no owner, or a revision, and the weights may be in shards', async () => {
    const index = JSON.stringify({
      weight_map: { a: 'a.safetensors', b: 'b.safetensors', c: 'b.safetensors' },
    });
    const sharded = {
      'config.json': '{}',
      'vocab.txt': 'a',
      [`${WEIGHTS}.index.json`]: index,
      'a.safetensors': 'A',
      'b.safetensors': 'B',
    };
    const hub = await startHub({ tiny: MODEL });
    hub.publish('tiny', { ...sharded, 'consolidated.safetensors': 'AB' }, { revision: 'refs/pr/1' });
    expect(await fetched('hf:tiny')).toEqual(MODEL);
    expect(await fetched('hf:tiny@refs/pr/1')).toEqual(sharded);
  });

  test('what another client has downloaded is checked and used, also offline', async () => {
    const hub = await tinyHub();
    const folder = await checkpointFolder(NAME);
    const forget = () => rmSync(hub.home.path(`${REPO}/.pipe`), { recursive: true });
    forget();
    // As after AutoModel.from_pretrained, which fetches no tokenizer.
    for (const path of [realpathSync(join(folder, 'tokenizer.json')), join(folder, 'tokenizer.json')])
      rmSync(path);
    hub.sent.length = 0;
    vi.stubEnv('HF_HUB_OFFLINE', '1');
    expect(await checkpointFolder(NAME)).toBe(folder);
    vi.stubEnv('HF_HUB_OFFLINE', '');
    expect(await fetched()).toEqual(MODEL);
    expect(hub.sent).toEqual(['tokenizer.json']);

    forget();
    truncateSync(join(folder, WEIGHTS), 10);
    vi.stubEnv('HF_HUB_OFFLINE', '1');
    await expect(fetched()).rejects.toThrow(
      /HF_HUB_OFFLINE is set.* model.safetensors is missing or damaged\.$/,
    );
    await expect(fetched('hf:acme/other')).rejects.toThrow(
      /HF_HUB_OFFLINE is set.* does not have hf:acme\/other/,
    );
  });

  test('a file that is damaged in the cache is replaced', async () => {
    const hub = await tinyHub();
    writeFileSync(join(await checkpointFolder(NAME), WEIGHTS), MODEL[WEIGHTS].toUpperCase());
    const notices = [];
    expect(await fetched(NAME, { listener: ({ message }) => message && notices.push(message) })).toEqual(
      MODEL,
    );
    expect(notices).toEqual([`The cached ${WEIGHTS} of ${NAME} is damaged, so it is replaced.`]);
    expect(hub.sent.slice(3)).toEqual([WEIGHTS]);
  });

  test('two runs at once download it once', async () => {
    const hub = await tinyHub();
    expect(await Promise.all([fetched(), fetched()])).toEqual([MODEL, MODEL]);
    expect(hub.sent).toEqual(Object.keys(MODEL));
  });

  test('every request goes through the proxy', async () => {
    const [hub, proxy] = [await tinyHub(), await startProxy()];
    vi.stubEnv('http_proxy', proxy.url);
    expect(await fetched()).toEqual(MODEL);
    expect(proxy.asked).toHaveLength(requestCount(hub));
  });
});

describe('a model that is not to be had', () => {
  const sharded = (shard) => ({
    'config.json': '{}',
    [`${WEIGHTS}.index.json`]: JSON.stringify({ weight_map: { a: shard } }),
  });

  test.each([
    ['hf:acme/tinny', MODEL, /There is no model hf:acme\/tinny at 127.*Check the spelling.*HF_TOKEN/],
    [`${NAME}@v2`, MODEL, /hf:acme\/tiny has no branch, tag or commit v2/],
    [
      NAME,
      { 'config.json': '{}', 'pytorch_model.bin': 'x' },
      /only as a pickle \(pytorch_model.bin\).*save_pretrained/,
    ],
    [NAME, { 'config.json': '{}', 'model.onnx': 'x' }, /has no model.safetensors/],
    [NAME, { [WEIGHTS]: 'x' }, /has no config.json/],
    ['hf:../tiny', MODEL, /is not a model's name/],
    [`${NAME}@../x`, MODEL, /is not a model's name/],
    ['hf:a/b/c', MODEL, /is not a model's name/],
  ])('%s is refused with nothing written (%#)', async (name, files, message) => {
    const hub = await tinyHub(files);
    await expect(fetched(name)).rejects.toThrow(message);
    expect(readdirSync(hub.home.folder)).toEqual(['package.json']);
  });

  test.each(['gone.safetensors', '../a.safetensors', 'a.bin'])('an index may not list %s', async (shard) => {
    await tinyHub({ ...sharded(shard), '../a.safetensors': 'x', 'a.bin': 'x' });
    await expect(fetched()).rejects.toThrow(`lists ${shard}, which is not among its safetensors files`);
  });

  test('a gated one needs the token, which only the Hub sees', async () => {
    const hub = await startHub();
    hub.publish('acme/tiny', MODEL, { gated: TOKEN });
    await expect(fetched()).rejects.toThrow(
      /is gated, so it needs an account. Ask for access at http.*\/acme\/tiny.*HF_TOKEN/,
    );
    hub.home.write({ token: `${TOKEN}\n` });
    vi.stubEnv('HF_TOKEN', 'hf_another');
    await expect(fetched()).rejects.toThrow('is gated, and your token does not open it');
    vi.stubEnv('HF_TOKEN', '');
    await expectSound(hub);
    expect(hub.files.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
    expect(allWritten({ folder: hub.home.path('hub') }, {})).not.toContain(TOKEN);
  });

  test.each([
    ['short', (bytes) => bytes.subarray(0, 100), 'has 100 bytes, where the Hub lists 4,000'],
    ['changed', (bytes) => bytes.toReversed(), 'does not have the checksum that the Hub lists'],
  ])('a file that comes %s is not kept', async (_, spoil, message) => {
    const hub = await tinyHub();
    hub.send = (response, bytes, path) => {
      response.removeHeader('content-length');
      response.end(path === WEIGHTS ? spoil(bytes) : bytes);
    };
    await expect(fetched()).rejects.toThrow(message);
    await expectSound(hub);
  });

  test('after a lost connection, the next try goes on from there', async () => {
    const hub = await tinyHub();
    hub.send = (response, bytes, path) => {
      if (path !== WEIGHTS) response.end(bytes);
      else if (response.statusCode === 206) response.destroy();
      else response.write(bytes.subarray(0, 1000), () => setTimeout(() => response.destroy(), 200));
    };
    await expect(fetched()).rejects.toThrow(
      /could not be downloaded: the connection broke. Run again to go on/,
    );
    await expectSound(hub);
    expect(hub.files.requests.at(-1).headers.range).toBe('bytes=1000-');
  });

  test('a Hub that does not answer is named', async () => {
    const hub = await tinyHub();
    hub.api.server.removeAllListeners('request').on('request', (_, response) => response.end('<html>'));
    await expect(fetched()).rejects.toThrow(/did not answer as the Hub does/);
    hub.api.server.removeAllListeners('request').on('request', (_, response) => response.destroy());
    await expect(fetched()).rejects.toThrow(
      /could not be asked for hf:acme\/tiny: the connection broke. The cache in .* does not have/,
    );
  });
});

describe('a pipeline that names a model', () => {
  const reader = defineNode({
    type: 'reader',
    offers: 'metrics',
    runsIn: 'engine',
    options: z.strictObject({ weights: checkpointLink }),
    action: ({ options }) => ({ options: {}, files: options }),
    run: async ({ files }) => ({ metrics: { size: readFileSync(join(files.weights, WEIGHTS)).length } }),
  });

  function projectFor(weights = NAME) {
    const project = createProject({ 'pipeline.yaml': { nodes: { net: { type: 'reader', weights } } } });
    async function run(options) {
      const pipeline = loadPipeline(project.path('pipeline.yaml'), { reader });
      const store = openStore(project.path('artifacts'));
      const settings = { runtime: 'onnx', threads: 1 };
      const { steps } = await runPipeline(pipeline, {
        mode: 'run',
        store,
        settings,
        workers: {},
        ...options,
      });
      return steps[0];
    }
    return { ...project, run };
  }

  test('keeps its commit when the branch moves, and when the store and the cache are deleted', async () => {
    const hub = await startHub();
    const first = hub.publish('acme/tiny', MODEL);
    const project = projectFor();
    expect((await project.run({ mode: 'status' })).reason).toEqual({ kind: 'download', url: NAME });
    expect(requestCount(hub)).toBe(0);
    const events = [];
    await project.run({ listener: (event) => events.push(event) });
    expect(events).toContainEqual({
      kind: 'pinned',
      name: NAME,
      commit: first,
      file: project.path('pipe.lock'),
    });

    const second = hub.publish('acme/tiny', { ...MODEL, [WEIGHTS]: 'newer' });
    const before = requestCount(hub);
    expect((await project.run()).status).toBe('cached');
    expect((await project.run({ mode: 'status' })).status).toBe('cached');
    expect(requestCount(hub)).toBe(before);
    rmSync(hub.home.path('hub'), { recursive: true });
    expect((await project.run()).status).toBe('cached');
    rmSync(project.path('artifacts'), { recursive: true });
    expect((await project.run()).record.metrics).toEqual({ size: 4000 });

    project.write({ 'pipe.lock': `hf:acme/other ${first} # mine` });
    expect((await project.run()).record.metrics).toEqual({ size: 5 });
    expect(project.read('pipe.lock')).toBe(`hf:acme/other ${first} # mine\n${NAME} ${second}\n`);
  });

  test('needs no pin for a commit', async () => {
    const commit = (await startHub()).publish('acme/tiny', MODEL);
    const project = projectFor(`${NAME}@${commit}`);
    const step = await project.run();
    expect(basename(step.node.options.weights.absolute)).toBe(commit);
    expect(existsSync(project.path('pipe.lock'))).toBe(false);
  });

  test.each([
    ['<<<<<<< HEAD', /Line 1 of .*pipe.lock must be/],
    [`${NAME} ${'a'.repeat(40)}\n${NAME} ${'b'.repeat(40)}`, /has two commits for hf:acme\/tiny/],
  ])('refuses a pipe.lock that was merged badly (%#)', async (text, message) => {
    const project = projectFor();
    project.write({ 'pipe.lock': text });
    expect(JSON.stringify((await project.run()).failure)).toMatch(message);
  });

  test('can be stopped during the download, and pins nothing then', async () => {
    const hub = await tinyHub();
    const [project, stopping] = [projectFor(), new AbortController()];
    hub.send = (response, bytes, path) =>
      path === WEIGHTS
        ? response.write(bytes.subarray(0, 1000), () => stopping.abort())
        : response.end(bytes);
    expect((await project.run({ signal: stopping.signal })).reason).toEqual({ kind: 'interrupted' });
    expect(existsSync(project.path('pipe.lock'))).toBe(false);
    await expectSound(hub);
  });

  test("in a cluster's job, asks nothing of the Hub", async () => {
    const hub = await tinyHub();
    const { failure } = await projectFor().run({ scope: ['net'] });
    expect(JSON.stringify(failure)).toMatch(/This machine does not see .* Set HF_HOME/);
    expect(requestCount(hub)).toBe(0);
  });
});
