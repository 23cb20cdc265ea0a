// Traces every system call that could reach a network, in a namespace that has only loopback.
// It needs Linux with strace, unshare and ip.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test } from 'vitest';
import { homeOf } from '../../src/compute/runtimes/provider.ts';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import { basics } from '../support/in-process.ts';
import { createProject, launch, PIPE, ROOT } from '../support/project.ts';
import { DEFAULT_RUNTIME, HAS_TENSORFLOW } from '../support/runtimes.ts';

const ISOLATE = join(ROOT, 'test/cluster/run.sh');
const { PIPE_TEST_ISOLATED: _, ...outside } = process.env;
const canTrace = spawnSync('sh', [ISOLATE, 'strace', 'true'], { env: outside }).status === 0;
if (!canTrace) console.log('Skipping the tests of connections. They need strace, unshare and ip.');

const PORT = 8123;
const FILES = clusters();
const NODES = basics({
  train: { epochs: 2 },
  valid: { type: 'validate', model: 'train', data: 'data' },
  small: { type: 'quantize', model: 'train' },
  sent: { type: 'export', model: 'train', to: 'out/model.safetensors' },
  portable: { type: 'export', model: 'small', to: 'out/model.onnx' },
});

/** Serves the project's files on loopback, for as long as the command in its arguments runs. */
const SERVER = `const { readFileSync } = require('node:fs');
const server = require('node:http').createServer(({ url }, response) => response.end(readFileSync('.' + url)));
server.listen(${PORT}, '127.0.0.1', () =>
  require('node:child_process').spawn(process.argv[2], process.argv.slice(3), { stdio: 'inherit' }).on('exit', process.exit));`;

const IN_THREAD = `import { isMainThread, Worker } from 'node:worker_threads';
if (isMainThread) {
  // This thread sees the variables that native code sees.
  new Worker(new URL(import.meta.url)).on('exit', () => console.log(process.env.ORT_DISABLE_TELEMETRY));
} else {
  const { loadModel } = await import('${pathToFileURL(join(ROOT, 'dist/index.js'))}');
  for (const runtime of [undefined, 'onnx']) {
    const model = await loadModel('out/model.safetensors', { runtime, threads: 2, onWarning: console.log });
    await model.forward({ shape: [1, 6], dtype: 'float32', values: new Float32Array(6) });
  }
}`;

const newProject = (nodes = NODES) =>
  createProject({ ...FILES, 'pipeline.yaml': { nodes }, 'server.cjs': SERVER, 'thread.mjs': IN_THREAD });

/** Runs Node with `words`. Its environment is a newcomer's: nothing in it switches any reporting off. */
async function traced(project, words, variables = {}) {
  mkdirSync(project.path('home'), { recursive: true });
  const environment = { PATH: process.env.PATH, HOME: project.path('home'), ...variables };
  const { status, stdout, stderr } = await launch(
    'env',
    [
      ...['-i', ...Object.entries(environment).map((pair) => pair.join('='))],
      ...['sh', ISOLATE, process.execPath, 'server.cjs'],
      ...['strace', '--follow-forks', '--trace=%network,execve', '--string-limit=500', '--output=trace.txt'],
      ...[process.execPath, ...words],
    ],
    { cwd: project.folder },
  ).done;
  expect(status, stderr).toBe(0);
  const trace = project.read('trace.txt');
  const matches = (pattern) => trace.match(pattern) ?? [];
  return {
    printed: stdout + stderr,
    trace,
    // A DNS query needs such a socket, or a connection to the resolver's daemon.
    sockets: matches(/socket\(AF_(?!UNIX)\w+/g),
    addresses: matches(/(?<=(connect|sendto|sendm?msg)\(.*)\{sa_family=[^}]*/g),
    // Where ONNX Runtime keeps its device id, and the reports that it has yet to send.
    left: readdirSync(project.path('home'), { recursive: true }).filter((name) => /microsoft/i.test(name)),
  };
}

const SILENT = { sockets: [], addresses: [], left: [] };
const RUN = [PIPE, 'run', 'pipeline.yaml', '--threads', '1'];
const NO_NATIVE = { NODE_OPTIONS: `--require ${join(ROOT, 'test/support/no-native-onnx.cjs')}` };

describe.runIf(canTrace)('no connection is made', () => {
  test.for([
    ['avx', 'avx', {}],
    ['onnx', 'onnx', {}],
    ['onnx as WebAssembly', 'onnx', NO_NATIVE],
    ['tensorflow', 'tensorflow', { PIPE_HOME: join(homeOf('tensorflow'), '..') }],
    ['reference', 'reference', {}],
  ])('by a whole run on %s', async ([name, runtime, variables], { skip }) => {
    skip(runtime === 'tensorflow' && !HAS_TENSORFLOW);
    skip(runtime === 'avx' && DEFAULT_RUNTIME !== 'avx');
    const { printed, trace, ...seen } = await traced(newProject(), [...RUN, '--runtime', runtime], variables);
    expect(trace).toMatch(/execve\(.*worker\.js/);
    expect(printed.includes('WebAssembly')).toBe(name.includes('WebAssembly'));
    expect(seen).toEqual(SILENT);
  });

  test('by predict, by doctor, or by the library in a worker thread', async () => {
    const project = newProject();
    await project.run();
    for (const words of [
      [PIPE, 'predict', 'pipeline.yaml', 'train', 'x.npy'],
      [PIPE, 'doctor'],
    ])
      expect(await traced(project, words)).toMatchObject(SILENT);
    expect(await traced(project, ['thread.mjs'])).toMatchObject({ ...SILENT, printed: '1\n' });
  });

  test('but for a download that the pipeline asks for, which the trace shows', async () => {
    const sha256 = createHash('sha256').update(FILES['x.npy']).digest('hex');
    const inputs = { url: `http://127.0.0.1:${PORT}/x.npy`, sha256 };
    const data = { ...CLUSTER_DATA, splits: { train: { inputs, targets: 'y.npy' } } };
    const { sockets, addresses } = await traced(newProject({ ...NODES, data }), RUN);
    expect(new Set(sockets)).toEqual(new Set(['socket(AF_INET']));
    expect(new Set(addresses)).toEqual(
      new Set([`{sa_family=AF_INET, sin_port=htons(${PORT}), sin_addr=inet_addr("127.0.0.1")`]),
    );
  });
});
