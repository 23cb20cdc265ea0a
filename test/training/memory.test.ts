// Nothing piles up as training goes on. bench/memory.js measures the memory itself.
// Each runtime is asked about what it holds: tensors on `reference`, and compiled graphs and their memory on `onnx`.
import { createRequire } from 'node:module';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, onTestFinished, test, vi } from 'vitest';
import { tf } from '../../src/compute/tf.ts';
import { loaded } from '../../src/tensors/arrays.ts';
import { basics, inProcessProject } from '../support/in-process.ts';
import { DEFAULT_RUNTIME, runtimeNamed } from '../support/runtimes.ts';

const { InferenceSession } = createRequire(import.meta.url)('onnxruntime-node');

const nodesWith = (train) =>
  basics({
    net: { arch: { type: 'mlp', hidden: [4], norm: 'batchNorm', dropout: 0.1 } },
    train: { accumulate: 2, clipNorm: 1, schedule: 'cosine', preciseBatchNorm: 1, logEvery: 1, ...train },
    valid: { type: 'validate', model: 'train', data: 'data' },
    probe: {
      type: 'downstreamEval',
      model: 'train',
      data: 'data',
      evaluators: [{ type: 'linearProbe', steps: 3 }, 'knn'],
    },
  });

test('on reference, later updates add no tensor, and a run leaves none', async () => {
  const before = tf.memory().numTensors;
  const tensors = [];
  const listener = ({ progress }) => progress?.logged && tensors.push(tf.memory().numTensors);
  await inProcessProject().run(nodesWith({ epochs: 4, ema: 0.9 }), { runtime: 'reference', listener });
  expect(tensors[0]).toBeGreaterThan(before);
  expect(tensors).toEqual(Array(12).fill(tensors[0]));
  expect(tf.memory().numTensors).toBe(before);
});

test('on onnx, later epochs compile nothing, and work in the memory of the first', async () => {
  const graphs = vi.spyOn(InferenceSession, 'create');
  const { Memory } = WebAssembly;
  // biome-ignore lint/complexity/useArrowFunction: It is called with `new`.
  const memories = vi.spyOn(WebAssembly, 'Memory').mockImplementation(function (limits) {
    return new Memory(limits);
  });
  onTestFinished(() => vi.restoreAllMocks());
  const made = () => ({ graphs: graphs.mock.calls.length, memories: memories.mock.calls.length });

  const project = inProcessProject();
  const first = await project.run(nodesWith({ epochs: 1, ema: 0.9 }), { runtime: 'onnx' });
  const atFirst = made();
  expect(atFirst.graphs).toBeGreaterThan(0);
  expect(atFirst.graphs).toBeLessThan(12);
  expect(atFirst.memories).toBeGreaterThan(0);

  // Other rates, decays and step counts are inputs of the same compiled graphs.
  const longer = await project.run(nodesWith({ epochs: 6, ema: 0.5 }), { runtime: 'onnx' });
  expect(longer.digest('train@1')).not.toBe(first.digest('train@1'));
  expect(made()).toEqual(atFirst);
});

test('frozen weights reach the runtime uncopied, and no step keeps a small model when it has ended', async () => {
  const runtime = await runtimeNamed(DEFAULT_RUNTIME);
  const { open } = runtime;
  const opened = [];
  runtime.open = (variables, options) => {
    const weight = loaded(variables['fc1.weight']);
    const { values } = weight;
    opened.push({ isConstant: options.constants.includes('fc1.weight'), values: new WeakRef(values) });
    return open({ ...variables, 'fc1.weight': weight }, options);
  };
  onTestFinished(() => void Object.assign(runtime, { open }));
  await inProcessProject().run(
    basics({
      top: { type: 'freeze', model: 'net', preset: 'frozenTrunk' },
      train: { epochs: 2, freeze: 'top' },
      valid: { type: 'validate', model: 'train', data: 'data' },
    }),
  );
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  expect(opened.map(({ isConstant, values }) => [isConstant, !!values.deref()])).toEqual(
    Array(4).fill([true, false]),
  );
});
