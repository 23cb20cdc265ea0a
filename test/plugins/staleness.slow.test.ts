// Editing a plugin reruns the steps that use it, and no others.
import { cpSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import { createProject } from '../support/project.ts';

const FILES = {
  ...clusters(),
  'model.ts': `import { defineLayer } from 'pipe-ml';
import { squash } from './block.ts';
export const soft = defineLayer({ type: 'soft', create: () => ({ build: ({ shape }) => ({ shape, apply: squash }) }) });`,
  'block.ts': `import * as tf from '@tensorflow/tfjs';
import { gain } from 'constants-of-ours';
export const squash = (x: tf.Tensor): tf.Tensor => tf.tanh(tf.mul(x, 2 * gain));`,
  'node_modules/constants-of-ours/package.json': '{"name": "constants-of-ours", "version": "1.0.0"}',
  'node_modules/constants-of-ours/index.js': 'exports.gain = 1;',
  'score.ts': `import { defineMetric } from 'pipe-ml';
export default defineMetric({ type: 'fixed', create: () => ({ takes: ['classes'], reports: { fixed: 'max' },
  start: () => ({ add() {}, result: () => ({ metrics: { fixed: 1 } }) }) }) });`,
  'pipeline.yaml': {
    plugins: ['./model.ts', './score.ts'],
    nodes: {
      data: CLUSTER_DATA,
      net: {
        type: 'buildModel',
        data: 'data',
        arch: { type: 'sequential', layers: [{ type: 'dense', units: 4 }, 'soft', 'dense'] },
      },
      train: { type: 'trainEpoch', model: 'net', data: 'data', epochs: 1, batchSize: 8 },
      valid: { type: 'validate', model: 'train', data: 'data', metrics: ['fixed'] },
      other: { type: 'buildModel', data: 'data', arch: 'mlp' },
    },
  },
};

test('only an edit that changes the code reruns, and only what uses that file', async () => {
  const project = createProject(FILES);
  const first = await project.run();
  const staleAfter = async (name, from, to) => {
    project.write({ [name]: FILES[name].replace(from, to) });
    const status = await project.json('status', 'pipeline.yaml');
    project.write({ [name]: FILES[name] });
    return status.steps.filter((step) => step.status === 'stale').map(({ id, reason }) => `${id}: ${reason}`);
  };
  const NET = [expect.stringMatching(/^net: .*the code of soft changed/)];
  expect(
    await staleAfter(
      'block.ts',
      'export const squash = (x: tf.Tensor): tf.Tensor =>',
      '/*! Why. */\nexport const squash =\n  (x) => // So.\n',
    ),
  ).toEqual([]);
  expect(await staleAfter('block.ts', '2 * gain', '3 * gain')).toEqual(NET);
  expect(await staleAfter('node_modules/constants-of-ours/package.json', '1.0.0', '1.0.1')).toEqual(NET);
  expect(await staleAfter('score.ts', 'fixed: 1', 'fixed: 2')).toEqual([
    expect.stringMatching(/^valid@1: .*the code of fixed changed/),
  ]);

  const moved = createProject();
  cpSync(project.folder, moved.folder, { recursive: true });
  const spy = `process.on('exit', () => console.error(Object.keys(require.cache).join()));`;
  moved.write({ 'spy.cjs': spy });
  const { stdout, stderr } = await moved.start(['run', 'pipeline.yaml'], {
    env: { NODE_OPTIONS: '-r ./spy.cjs' },
  }).done;
  expect(stdout).toContain('5 cached');
  expect([stderr.includes('constants-of-ours'), stderr.includes('@tensorflow')]).toEqual([true, false]);

  project.write({ 'block.ts': FILES['block.ts'].replace('2 * gain', '3 * gain') });
  const edited = await project.run();
  expect(edited.ran).toEqual(['net', 'train@1', 'valid@1']);
  expect(edited.step('train@1').metrics.loss).not.toBe(first.step('train@1').metrics.loss);
});

test('a run goes on with the code that it hashed, even if the file is edited meanwhile', async () => {
  const edit = {
    type: 'command',
    run: `echo 'broken (' > score.ts; cp x.npy copy.npy`,
    outputs: ['copy.npy'],
  };
  const data = { ...CLUSTER_DATA, splits: { train: { inputs: 'copy.npy', targets: 'y.npy' } } };
  const pipeline = FILES['pipeline.yaml'];
  const project = createProject({
    ...FILES,
    'pipeline.yaml': { ...pipeline, nodes: { ...pipeline.nodes, edit, data } },
  });
  expect((await project.run()).step('valid@1').metrics.fixed).toBe(1);
  expect(project.read('score.ts')).toContain('broken');
});
