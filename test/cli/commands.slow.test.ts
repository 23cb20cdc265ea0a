import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { describe, expect, test } from 'vitest';
import { clusters } from '../support/data.ts';
import { command, flipByte, training } from '../support/engine.ts';
import { createProject, launch, PIPE, reportOf } from '../support/project.ts';
import { DEFAULT_RUNTIME } from '../support/runtimes.ts';

const WRITING = { params: { n: 1 }, nodes: { a: command('echo ${n} | tee out/a', [], 'out/a') } };

/** Makes a process say, as it ends, which of the heavy libraries it loaded and which programs it started. */
const SPY = `import cp from 'node:child_process';
import { createRequire, syncBuiltinESMExports } from 'node:module';
const say = (text) => process.stderr.write('spy: ' + text + '\\n');
for (const name of ['fork', 'spawn']) {
  const original = cp[name];
  cp[name] = (...given) => (say(name), original(...given));
}
syncBuiltinESMExports();
const loaded = () => Object.keys(createRequire(import.meta.url).cache).join().match(/@tensorflow|onnxruntime|koffi|protobufjs|sharp|winston/);
process.on('exit', () => loaded() && say(loaded()[0]));
const send = process.send?.bind(process);
if (send) process.send = (...given) => (loaded() && say('a worker has ' + loaded()[0]), send(...given));`;

test('a first run trains, and a second starts no worker and loads no TensorFlow.js', async () => {
  const best = { type: 'checkpoint', model: 'train', metric: 'valid.loss' };
  const probe = { type: 'downstreamEval', model: 'best', data: 'data', evaluators: ['knn'] };
  const claims = [{ says: 'It learns', check: 'best.accuracy > 0.5' }];
  const project = createProject({
    ...clusters(),
    'spy.mjs': SPY,
    'pipeline.yaml': { ...training({ best, probe }), claims },
  });
  const env = { NODE_OPTIONS: `--import ${project.path('spy.mjs')}`, LC_ALL: 'C' };
  const first = reportOf(await project.start(['run', 'pipeline.yaml', '--json'], { env }).done);
  expect(first.stderr).toMatch(/spy: a worker has /);
  expect(first).toMatchObject({ status: 0, ok: true, run: expect.any(String), runtime: DEFAULT_RUNTIME });
  expect(first.claims).toEqual([
    { says: 'It learns', holds: true, values: { 'best.accuracy': first.step('best').metrics.accuracy } },
  ]);
  expect(first.step('train@2')).toMatchObject({
    node: 'train',
    type: 'trainEpoch',
    epoch: 2,
    matrix: {},
    status: 'ran',
    reason: 'it has not run before',
    seconds: expect.any(Number),
    metrics: { loss: expect.any(Number), lr: 0.05, updates: 6 },
  });
  const { digest, path } = first.step('train@2').outputs.weights;
  expect(isAbsolute(path)).toBe(true);
  expect(`sha256:${createHash('sha256').update(readFileSync(path)).digest('hex')}`).toBe(digest);

  // Neither the locale, the runtime nor the threads are in a key.
  for (const words of [['run', '--threads', '2', '--runtime', 'reference'], ['status']]) {
    const again = reportOf(
      await project.start([...words, 'pipeline.yaml', '--json'], { env: { ...env, LC_ALL: 'tr_TR.UTF-8' } })
        .done,
    );
    expect(again.stderr).toBe('');
    expect(again.having('cached')).toHaveLength(first.steps.length);
    expect(again.results).toEqual(first.results);
  }
});

describe('run', () => {
  test('prints results on stdout and progress on stderr, and finds FILE in pipelines/', async () => {
    const project = createProject({ 'pipelines/p.yaml': WRITING });
    const { status, stdout, stderr } = await project.pipe('run', 'p');
    expect(status).toBe(0);
    expect(stderr).toMatch(/^▸ a: it has not run before\n {2}a \| 1\n✓ a /);
    expect(stdout).toMatch(/a +ran\n\n1 step: 1 ran, in /);
    expect([project.read('pipelines/out/a'), existsSync(project.path('artifacts/store'))]).toEqual([
      '1\n',
      true,
    ]);
    expect((await project.pipe('status', 'p.yaml', '--set', 'n=2')).stdout).toMatch(
      /^a {2}stale {2}run changed from echo 1 .* to echo 2/,
    );
    expect((await project.json('run', 'p', '--force', 'a', '--name', 'again')).step('a').reason).toBe(
      'it was forced',
    );
  });

  test('exits with 1 after a failed step, and still prints its JSON', async () => {
    const nodes = { bad: command('false', [], 'x'), after: command('true', 'x'), other: command(':') };
    const report = await createProject({ 'p.yaml': { nodes, claims: [{ check: 'after.x > 0' }] } }).json(
      'run',
      'p.yaml',
      '-j',
      '1',
      '--keep-going',
    );
    expect(report).toMatchObject({ status: 1, ok: false, claims: [{ holds: null }] });
    expect(report.steps.map(({ status }) => status)).toEqual(['failed', 'skipped', 'ran']);
  });
});

test.each([
  [
    'run bad.yaml',
    'bad.yaml:2:13: Unknown node type "comand". Did you mean "command"?\n  2 |   a: {type: comand}\n    |             ^^^^^^\n',
  ],
  ['run pipelin.yaml', 'Did you mean "pipeline.yaml"?'],
  ['run pipeline.yaml --forse a', 'Did you mean --force?'],
  ['run pipeline.yaml -j 0', 'Give a whole number'],
  ['run pipeline.yaml --max-time soon', 'Give a time'],
  ['run pipeline.yaml --store bad.yaml', 'is a file'],
  ['run pipeline.yaml --sweep seed=1,2', 'uses a seed'],
  ['verify --rerun', 'needs a pipeline'],
  ['gc --set n=1', 'none is named'],
])('`pipe %s` exits with 2, and shows no stack', async (line, message) => {
  const project = createProject({ 'pipeline.yaml': WRITING, 'bad.yaml': 'nodes:\n  a: {type: comand}\n' });
  const report = await project.json(...line.split(' '));
  expect(report).toMatchObject({ status: 2, ok: false, stderr: expect.stringContaining(message) });
  expect(report.stderr).not.toMatch(/^\s+at /m);
  expect(existsSync(project.path('artifacts'))).toBe(false);
});

test('init writes a pipeline that names its schema, and overwrites no edit', async () => {
  const project = createProject();
  expect((await project.pipe('init')).status).toBe(0);
  const [, name] = /^# yaml-language-server: \$schema=(.*)/.exec(project.read('pretrain.yaml'));
  expect(project.read(name)).toBe((await project.pipe('schema')).stdout);
  project.write({ 'pretrain.yaml': 'mine' });
  expect((await project.pipe('init')).status).toBe(2);
  expect(project.read('pretrain.yaml')).toBe('mine');
});

test('gc FILE removes all that the pipeline does not need, and verify checks what is left', async () => {
  const project = createProject({ 'pipeline.yaml': WRITING });
  const paths = [await project.run('--set', 'n=2'), await project.run()].map(
    (report) => report.step('a').outputs['out/a'].path,
  );
  expect((await project.pipe('gc', 'pipeline.yaml')).stdout).toBe(
    'Removed 1 result and 1 blob (2 B), leaving 2 B.\n',
  );
  expect(paths.map(existsSync)).toEqual([false, true]);
  expect(await project.pipe('verify', 'pipeline.yaml', '--rerun')).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('1 the same, 0 different'),
  });
  flipByte(paths[1]);
  expect(await launch(process.execPath, [PIPE, 'verify'], { cwd: project.folder }).done).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('out/a of a'),
  });
});
