// Objectives across processes: killed and resumed, shared among ranks, on other runtimes, and refused with a plugin's line.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CLUSTER_DATA, clusters, readWeights, seeded } from '../support/data.ts';
import { createProject, ROOT, reportOf } from '../support/project.ts';
import { DEFAULT_RUNTIME, RUNTIMES } from '../support/runtimes.ts';
import { expectAsInPyTorch, OBJECTIVES, PIPELINE } from './support.ts';

const RUN = ['run', PIPELINE, '--jobs', '1', '--json'];
const MPI = { 'mpi.cjs': readFileSync(join(ROOT, 'test/support/stand-in-mpi.cjs')) };
const WITH_MPI = { env: { PIPE_MPIEXEC: 'node mpi.cjs' } };

test('each, killed at a random update, resumes to the same bytes, and one more epoch trains one', async () => {
  const project = createProject();
  const run = (words, env) => project.start([...RUN, ...words], { env }).done;
  const whole = reportOf(await run(['--store', 'whole']));
  const random = seeded(Number(process.env.PIPE_TEST_SEED ?? 18));
  const NODE_OPTIONS = `--require ${JSON.stringify(join(ROOT, 'test/support/kill-at-update.cjs'))}`;
  const saved = {};
  for (const name of OBJECTIVES) {
    // Not an epoch's first update, before which there is nothing to resume.
    const [epoch, update] = [Math.floor(4 * random()), 2 + Math.floor(4 * random())];
    const env = { NODE_OPTIONS, KILL_AT_UPDATE: String(5 * epoch + update) };
    expect((await run([name, '--store', 'killed', '--save-every', '0'], env)).signal).toBe('SIGKILL');
    saved[`${name}@${epoch + 1}`] = 5 * epoch + update - 1;
  }
  const resumed = reportOf(await run(['--store', 'killed']));
  for (const [id, update] of Object.entries(saved)) expect(resumed.step(id).resumedAt, id).toBe(update);
  expect(resumed.results).toEqual(whole.results);

  const longer = reportOf(await run(['--store', 'killed', '--set', 'epochs=5']));
  expect(longer.ran).toEqual(OBJECTIVES.map((name) => `${name}@5`).sort());
});

test('three ranks follow PyTorch too', async () => {
  const words = [...RUN, '--store', 'store', '--set', 'replicas=3'];
  expectAsInPyTorch(reportOf(await createProject(MPI).start(words, WITH_MPI).done));
});

test.each(RUNTIMES.filter((runtime) => runtime !== DEFAULT_RUNTIME))(
  'on %s they follow PyTorch',
  async (runtime) => {
    expectAsInPyTorch(reportOf(await createProject().pipe(...RUN, '--store', 'store', '--runtime', runtime)));
  },
);

const stage = (objective, more) => ({
  type: 'trainEpoch',
  model: 'net',
  data: 'data',
  epochs: 2,
  batchSize: 7,
  objective,
  ...more,
});
const MLP = { type: 'buildModel', data: 'data', arch: { type: 'mlp', hidden: [4], norm: 'batchNorm' } };

test('ranks agree with one process where an objective mixes rows between models, reads a weight and keeps a queue', async () => {
  const plugin = `import { defineObjective, floats, tf } from 'pipe-ml';
export const mixing = defineObjective({ type: 'mixing', create: () => ({
  models: { second: { role: 'trained', readsData: false } },
  state: () => ({ queue: floats([4, 3], new Float32Array(12)) }),
  compute({ models: { model, second }, state: { queue } }) {
    const own = model();
    const scores = second(tf.concat([tf.reverse(own, 0), queue, own]));
    const penalty = tf.sum(tf.square(model.weight('fc1.weight')));
    const loss = tf.add(tf.mean(tf.square(tf.sub(tf.cumsum(scores), 1))), tf.mul(penalty, 0.1));
    return { loss, state: { queue: tf.slice(tf.concat([own, queue]), 0, 4) } };
  },
}) });`;
  const layers = [{ type: 'dense', units: 2 }, 'batchNorm', 'tanh', { type: 'dense', units: 1 }];
  const optimizer = { type: 'sgd', lr: 0.002 };
  const nodes = {
    data: CLUSTER_DATA,
    net: MLP,
    top: { type: 'buildModel', inputs: [3], arch: { type: 'sequential', layers } },
    train: stage('mixing', {
      models: { second: 'top' },
      accumulate: 2,
      optimizer,
      matrix: { replicas: [1, 3] },
    }),
  };
  const pipeline = { plugins: ['./mixing.ts'], nodes };
  const project = createProject({ ...clusters(), ...MPI, 'mixing.ts': plugin, 'pipeline.yaml': pipeline });
  const report = reportOf(await project.start(['run', 'pipeline.yaml', '-j', '1', '--json'], WITH_MPI).done);
  expect(report.status, report.stderr).toBe(0);
  const [alone, together] = [1, 3].map((replicas) => report.step(`train[replicas=${replicas}]@2`));
  expect(together.metrics.gradNorm).toBeCloseTo(alone.metrics.gradNorm, 3);
  for (const output of ['weights', 'weights.second']) {
    const found = readWeights(together.outputs[output].path);
    for (const [name, values] of Object.entries(readWeights(alone.outputs[output].path)))
      expect(found[name], `${output} ${name}`).toEqual(values.map((value) => expect.closeTo(value, 4)));
  }
});

const DRAWS = /random/;
const READS = /cannot read a tensor's values/;
const REFUSED = {
  unseeded: ['x = tf.add(x, tf.randomNormal(x.shape));', DRAWS],
  seeded: ["x = tf.add(x, tf.randomUniform(x.shape, 0, 1, 'float32', 7));", DRAWS],
  dropout: ['x = tf.dropout(x, 0.5);', DRAWS],
  math: ['x = tf.mul(x, Math.random());', DRAWS],
  crypto: ['x = tf.mul(x, crypto.getRandomValues(new Uint32Array(1))[0]);', DRAWS],
  ownGenerator: ['x = tf.mul(x, Math.sin(++calls));', DRAWS],
  branch: ['if (Math.random() > 2) x = tf.neg(x);', DRAWS],
  dataSync: ['if (x.dataSync()[0] > 0) x = tf.neg(x);', READS],
  arraySync: ['x = tf.div(x, tf.max(x).arraySync());', READS],
  printed: ['x.print();', READS],
  caught: ['try { x.dataSync(); } catch {}', READS],
  unawaited: ['x.data().then(() => undefined);', READS],
};

test("an objective that draws by itself, or reads a tensor's values, is refused with its line", async () => {
  const start = "import { defineObjective, tf } from 'pipe-ml';\nlet calls = 0;";
  const definitions = Object.entries(REFUSED).map(
    ([type, [code]]) =>
      `export const ${type}Objective = defineObjective({ type: '${type}', create: () => ({ compute({ models }) { let x = models.model();\n${code}\nreturn { loss: tf.mean(x) }; } }) });`,
  );
  const stages = Object.keys(REFUSED).map((type) => [type, stage(type, { epochs: 1 })]);
  const nodes = { data: CLUSTER_DATA, net: MLP, ...Object.fromEntries(stages) };
  const files = {
    'bad.js': [start, ...definitions].join('\n'),
    'pipeline.yaml': { plugins: ['./bad.js'], nodes },
  };
  const report = await createProject({ ...clusters(), ...files }).json(
    'run',
    'pipeline.yaml',
    '-j',
    '1',
    '--keep-going',
  );
  for (const [index, [type, [, problem]]] of Object.entries(REFUSED).entries()) {
    const { status, error } = report.step(`${type}@1`);
    expect(status, type).toBe('failed');
    expect(error, type).toMatch(problem);
    expect(error, type).toContain(`bad.js:${4 + 3 * index}:`);
  }
});

test('a link among the options of a loss or an objective says what to do in its place', async () => {
  const plugin = `import { defineLoss, link } from 'pipe-ml';
export const taught = defineLoss({ type: 'taught', options: { teacher: link.model }, create: () => ({ takes: ['classes'] }) });`;
  const nodes = {
    data: CLUSTER_DATA,
    net: MLP,
    train: stage(undefined, { loss: { type: 'taught', teacher: 'net' } }),
  };
  const project = createProject({
    ...clusters(),
    'taught.ts': plugin,
    'pipeline.yaml': { plugins: ['./taught.ts'], nodes },
  });
  const { status, stderr } = await project.pipe('run', 'pipeline.yaml');
  expect(status).toBe(2);
  expect(stderr).toMatch(/cannot have a link.*use defineObjective.*\n.*teacher: net/);
});
