// Data-parallel training over the real MPICH and the real Open MPI.
import { describe, expect, test } from 'vitest';
import { clusters, readWeights } from '../support/data.ts';
import { training, until } from '../support/engine.ts';
import { REVERSAL_DATA, reversals, TINY_TRANSFORMER } from '../support/in-process.ts';
import { createProject } from '../support/project.ts';
import { DEFAULT_RUNTIME, HAS_TENSORFLOW } from '../support/runtimes.ts';
import { expectTrajectory, TRAJECTORIES } from '../support/trajectories.ts';
import './servers.ts';
import { isAlive, PAUSED, pacedFiles, pausedProcess, startRun } from './support.ts';

const MPICH = { PIPE_MPIEXEC: 'mpiexec.mpich' };
const OPEN_MPI = {
  PIPE_MPIEXEC: 'mpiexec.openmpi',
  ...{ OMPI_MCA_oob_tcp_if_include: 'lo', OMPI_MCA_pml: 'ob1', OMPI_MCA_btl: 'self,vader' },
};
const TWO = ['--set', 'train.replicas=2'];

async function run(project, words = [], env = MPICH) {
  const report = await startRun(project, words, env).report();
  expect(report.status, report.stderr).toBe(0);
  return report;
}

describe('two ranks follow PyTorch', () => {
  test.each(TRAJECTORIES)('in %s', (name) => expectTrajectory(name, DEFAULT_RUNTIME, TWO, MPICH));
  const withStatistics = TRAJECTORIES.find((name) => name.includes('batchnorm'));
  test('under Open MPI', () => expectTrajectory(withStatistics, 'onnx', TWO, OPEN_MPI));
  test('on reference', () => expectTrajectory(withStatistics, 'reference', TWO, MPICH));
  test.skipIf(!HAS_TENSORFLOW)('on tensorflow', () =>
    expectTrajectory(withStatistics, 'tensorflow', TWO, MPICH),
  );
});

// Plain SGD, since Adam would hide a gradient that is wrong by a constant factor.
const SGD = { epochs: 1, optimizer: { type: 'sgd', lr: 0.1 } };
const CONVNET = {
  type: 'sequential',
  layers: [{ type: 'conv2d', filters: 3, kernel: 3 }, 'batchNorm', 'relu', 'flatten', 'dense'],
};
const pictures = (train) => training({ net: { arch: CONVNET }, train: { ...SGD, ...train } });

test.each([
  ['uneven shares, and a last batch of one sample', 2, pictures({ batchSize: 7, preciseBatchNorm: 6 })],
  ['a rank without a sample in one batch of an update', 3, pictures({ batchSize: 17, accumulate: 3 })],
  ['mixed samples', 2, pictures({ augment: ['crop', 'mixup'], clipNorm: 0.1, ema: 0.5 })],
  [
    'a loss that compares samples',
    3,
    pictures({ batchSize: 17, loss: { type: 'infoNce', temperature: 1 }, views: 2, augment: 'crop' }),
    // The last batch has two samples, which magnifies rounding: on onnx its gradient's norm differs by 3 in 100,000.
    'reference',
  ],
  ['a loss that ranks samples', 2, pictures({ batchSize: 7, dropWorst: 0.3 })],
  [
    'texts of unequal lengths',
    2,
    training({
      data: REVERSAL_DATA,
      net: { arch: TINY_TRANSFORMER },
      train: { ...SGD, batchSize: 7 },
    }),
  ],
])(
  'with %s, %i ranks give what one process does',
  async (_, replicas, pipeline, runtime = DEFAULT_RUNTIME) => {
    const files = { ...clusters({ shape: [4, 4, 1] }), ...reversals(24), 'pipeline.yaml': pipeline };
    const project = createProject(files);
    const words = ['train', '--runtime', runtime];
    const alone = (await run(project, words)).step('train@1');
    const together = (await run(project, [...words, '--set', `train.replicas=${replicas}`])).step('train@1');
    expect(together).toMatchObject({ status: 'ran', reason: `replicas was set to ${replicas}` });
    for (const [name, value] of Object.entries(alone.metrics))
      expect(together.metrics[name]).toBeCloseTo(value, 4);
    const [wanted, found] = [alone, together].map(({ outputs }) => readWeights(outputs.weights.path));
    for (const [name, values] of Object.entries(wanted))
      expect(found[name], name).toEqual(values.map((value) => expect.closeTo(value, 4)));
  },
);

test("a plugin's layer that mixes samples is refused, even where each rank has one", async () => {
  const project = createProject({
    ...clusters(),
    'parts.js': `import { defineLayer, tf } from 'pipe-ml';
      const build = ({ shape }) => ({ shape, apply: (x) => tf.sub(x, tf.mean(x, 0)) });
      export const centre = defineLayer({ type: 'centre', create: () => ({ build }) });`,
    'pipeline.yaml': { plugins: 'parts.js', ...training({ train: { epochs: 1, batchSize: 2 } }, ['centre']) },
  });
  await run(project);
  const { error } = (await startRun(project, TWO, MPICH).report()).step('train@1');
  expect(error).toContain('mixes the samples of a batch');
});

test("ranks load MPI without UCX's memory hooks", async () => {
  const files = pacedFiles({ replicas: 2, epochs: 1, updatesPerEpoch: 1 });
  const tell = "if (process.env.PMI_RANK) writeFileSync('hooks', String(process.env.UCX_MEM_EVENTS));";
  const project = createProject({ ...files, 'pacing.js': files['pacing.js'] + tell });
  await run(project);
  expect(project.read('hooks')).toBe('no');
});

describe('in the middle of an epoch', () => {
  const files = pacedFiles({ replicas: 2 });
  let expected;
  const wholeResults = async () => (expected ??= (await run(createProject(files))).results);

  async function paused(words = []) {
    const project = createProject(files);
    const started = startRun(project, words, { ...MPICH, ...PAUSED });
    const ranks = [await pausedProcess(project, 0), await pausedProcess(project, 1)];
    return { project, ranks, ...started };
  }

  async function expectResumed(project) {
    const next = await run(project);
    expect(next.step('train@1').status).toBe('cached');
    expect(next.step('train@2').resumedAt).toBeGreaterThan(400);
    expect(next.results).toEqual(await wholeResults());
  }

  test('Ctrl-C saves, and the next run goes on to the same bytes', async () => {
    const { project, ranks, child, report } = await paused();
    process.kill(-child.pid, 'SIGINT');
    expect((await report()).status).toBe(130);
    await until(() => !ranks.some(isAlive));
    await expectResumed(project);
  });

  test.each([0, 1])('the death of rank %i fails the step, and the next run goes on', async (rank) => {
    const { project, ranks, report } = await paused(['--save-every', '1ms']);
    process.kill(ranks[rank], 'SIGKILL');
    const failed = await report();
    expect(failed.status).toBe(1);
    expect(failed.step('train@2').error).toContain('A rank died');
    await until(() => !ranks.some(isAlive));
    await expectResumed(project);
  });

  test('no rank outlives a pipe that is killed', async () => {
    const { ranks, child } = await paused();
    expect(ranks.every(isAlive)).toBe(true);
    child.kill('SIGKILL');
    await until(() => !ranks.some(isAlive));
  });
});

test.each([
  [{ PIPE_MPIEXEC: 'no-such-launcher' }, 'Install MPICH or Open MPI'],
  [{ ...MPICH, PIPE_MPI_LIBRARY: 'no-such-library.so' }, 'No MPI library could be loaded'],
  [{ ...OPEN_MPI, PIPE_MPI_LIBRARY: 'libmpich.so.12' }, 'MPI joined 1 of 2 ranks'],
])('with %j, nothing is trained', async (env, message) => {
  const project = createProject({ ...clusters(), 'pipeline.yaml': training() });
  expect((await startRun(project, TWO, env).report()).step('train@1').error).toContain(message);
});
