// Nothing piles up as training goes on. bench/memory.js measures the memory itself.
import { createRequire } from 'node:module';
import { expect, onTestFinished, test, vi } from 'vitest';
import { tf } from '../../src/compute/tf.ts';
import { basics, inProcessProject } from '../support/in-process.ts';
import { RUNTIMES } from '../support/numbers.ts';

const { InferenceSession } = createRequire(import.meta.url)('onnxruntime-node');

test.each(RUNTIMES)('on %s, later updates and epochs add no tensor and compile nothing', async (runtime) => {
  const compile = vi.spyOn(InferenceSession, 'create');
  onTestFinished(() => compile.mockRestore());
  const nodes = basics({
    net: { arch: { type: 'mlp', hidden: [4], norm: 'batchNorm', dropout: 0.1 } },
    train: {
      epochs: 4,
      accumulate: 2,
      ema: 0.9,
      clipNorm: 1,
      schedule: 'cosine',
      preciseBatchNorm: 1,
      logEvery: 1,
    },
    valid: { type: 'validate', model: 'train', data: 'data' },
    probe: {
      type: 'downstreamEval',
      model: 'train',
      data: 'data',
      evaluators: [{ type: 'linearProbe', steps: 3 }, 'knn'],
    },
  });
  const before = tf.memory().numTensors;
  const tensors = [];
  const listener = ({ progress }) => progress?.logged && tensors.push(tf.memory().numTensors);
  const project = inProcessProject();
  const first = await project.run(nodes, { runtime, listener });
  const compiled = compile.mock.calls.length;
  expect(tensors).toEqual(Array(12).fill(tensors[0]));
  expect(tf.memory().numTensors).toBe(before);
  expect(compiled > 0).toBe(runtime === 'onnx');

  // Other rates, decays and step counts are inputs of the same compiled programs.
  const longer = await project.run({ ...nodes, train: { ...nodes.train, epochs: 6, ema: 0.5 } }, { runtime });
  expect(longer.digest('train@2')).not.toBe(first.digest('train@2'));
  expect(compile.mock.calls.length).toBe(compiled);
  expect(compiled).toBeLessThan(12);
});
