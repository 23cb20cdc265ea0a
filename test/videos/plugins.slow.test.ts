// The public API for videos, as a plugin uses it.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import { read } from '../support/docs.ts';
import { createProject, ROOT } from '../support/project.ts';

const pipeline = (plugins, train, more) => ({
  plugins,
  nodes: {
    data: CLUSTER_DATA,
    net: {
      type: 'buildModel',
      data: 'data',
      arch: { type: 'eachFrame', units: 3, arch: { type: 'mlp', hidden: [4] } },
    },
    train: { type: 'trainEpoch', model: 'net', data: 'data', epochs: 1, batchSize: 6, ...train },
    ...more,
  },
});

const videos = clusters({ count: 24, shape: [10, 4, 4, 1] });

test("src/xirl works as a user's plugin, and gives the same numbers", async () => {
  const names = readdirSync(join(ROOT, 'src/xirl'), { recursive: true }).filter((name) =>
    name.endsWith('.ts'),
  );
  const copies = names.map((name) => [
    `xirl/${name}`,
    read(`src/xirl/${name}`).replaceAll(/'[./]*plugins\/component-kit\.ts'/g, "'pipe-ml'"),
  ]);
  const judge = {
    type: 'downstreamEval',
    model: 'train@last',
    data: 'data',
    evaluators: ['kendallsTau', 'reward'],
  };
  const project = createProject({ ...videos, ...Object.fromEntries(copies) });
  const runWith = (plugins) => {
    project.write({ 'pipeline.yaml': pipeline(plugins, { loss: 'tcc' }, { judge }) });
    return project.run();
  };
  const builtIn = await runWith([]);
  const copied = await runWith(['./xirl/index.ts']);
  expect(copied.ran).toEqual(['judge', 'net', 'train@1']);
  expect(copied.results['train@1'].weights).toBe(builtIn.results['train@1'].weights);
  expect(copied.results.judge).toEqual(builtIn.results.judge);
});

const PLUGIN = `
import { defineFrameSampler, defineLoss, tf, z } from 'pipe-ml';

export const first = defineFrameSampler({
  type: 'first',
  options: { from: z.number().default(2) },
  create: ({ from }) => (_, count) => Array.from({ length: count }, (_, at) => from + at),
});

export const times = defineLoss({
  type: 'times',
  options: { sampler: z.string().default('first') },
  create: ({ sampler }) => ({
    takes: [],
    videos: { sampler },
    sum: (output, _, { batch }) => tf.add(tf.sum(batch.frameNumbers), tf.mul(tf.sum(output), 0)),
  }),
});`;

const runOwn = (train) =>
  createProject({ ...videos, 'own.ts': PLUGIN, 'pipeline.yaml': pipeline(['./own.ts'], train) }).json(
    'run',
    'pipeline.yaml',
  );

test("a plugin's sampler picks the frames", async () => {
  const report = await runOwn({ loss: 'times', frames: { type: 'first', count: 3 } });
  expect(report.step('train@1').metrics.loss).toBeCloseTo(2 + 3 + 4);
});

test.each([
  [{ loss: 'times' }, 'first must give a list of 10 whole numbers from 0 to 9, and gave [2, 3,'],
  [{ loss: { type: 'times', sampler: 'frist' } }, 'Did you mean "first"?'],
])('%j is refused', async (train, message) => {
  expect((await runOwn(train)).error).toContain(message);
});
