import { describe, expect, test } from 'vitest';
import { loadBinding } from '../../src/compute/runtimes/tensorflow/binding.ts';
import { findInstallation } from '../../src/compute/runtimes/tensorflow/installation.ts';
import { tensorflowRuntime } from '../../src/compute/runtimes/tensorflow/runtime.ts';
import { tf } from '../../src/compute/tf.ts';
import { floats, ints } from '../../src/tensors/arrays.ts';
import { CLUSTER_DATA, clusters, readWeights } from '../support/data.ts';
import { createProject, reportOf } from '../support/project.ts';
import { HAS_TENSORFLOW } from '../support/runtimes.ts';

const layers = [
  { type: 'conv2d', filters: 4, kernel: 3 },
  'batchNorm',
  'relu',
  'maxPool',
  'flatten',
  'dense',
];
const nodes = {
  data: CLUSTER_DATA,
  net: { type: 'buildModel', data: 'data', arch: { type: 'sequential', layers } },
  train: {
    type: 'trainEpoch',
    model: 'net',
    data: 'data',
    epochs: 2,
    batchSize: 8,
    optimizer: { type: 'sgd', lr: 0.02, momentum: 0.9 },
  },
  valid: { type: 'validate', model: 'train', data: 'data' },
};
const newProject = () => createProject({ ...clusters({ shape: [6, 6, 2] }), 'pipeline.yaml': { nodes } });
const ON_TENSORFLOW = ['--runtime', 'tensorflow'];

function largestDifference(...reports) {
  const [a, b] = reports.map((report) =>
    Object.values(readWeights(report.step('train@2').outputs.weights.path)).flat(),
  );
  return Math.max(...a.map((value, at) => Math.abs(value - b[at])));
}

describe.skipIf(!HAS_TENSORFLOW)('on tensorflow', () => {
  test('a store that onnx began is continued, to the same weights within rounding', async () => {
    const project = newProject();
    await project.run('--set', 'train.epochs=1');
    const continued = await project.run(...ON_TENSORFLOW);
    expect([continued.runtime, continued.ran]).toEqual(['tensorflow', ['train@2', 'valid@2']]);
    expect(continued.stderr).not.toMatch(/absl|oneDNN|mlir/);
    expect(largestDifference(continued, await project.run('--store', 'other'))).toBeLessThan(1e-5);
  });

  test('two runs on two threads give the same bytes', async () => {
    const project = newProject();
    const runIn = (store) => project.run(...ON_TENSORFLOW, '--threads', '2', '--store', store);
    expect((await runIn('one')).results).toEqual((await runIn('two')).results);
  });

  test('bfloat16 is in the key, rounds more coarsely, and is refused by onnx', async () => {
    const project = newProject();
    const coarse = ['--set', 'train.precision=bfloat16'];
    const refused = await project.pipe('run', 'pipeline.yaml', ...coarse);
    expect([refused.status === 0, refused.stderr]).toEqual([
      false,
      expect.stringContaining('cannot compute in bfloat16'),
    ]);
    const [full, mixed] = [
      await project.run(...ON_TENSORFLOW),
      await project.run(...ON_TENSORFLOW, ...coarse),
    ];
    expect(mixed.step('train@1').reason).toContain('precision');
    expect(largestDifference(full, mixed)).toBeGreaterThan(1e-5);
    expect(largestDifference(full, mixed)).toBeLessThan(0.02);
  });

  test('the graph for a GPU checks its indices, and an old version refuses bfloat16 convolutions there', async () => {
    const binding = loadBinding(findInstallation().binding, 1);
    const runtime = tensorflowRuntime(
      Object.create(binding, { isUsingGpuDevice: { value: () => true }, TF_Version: { value: '2.9.1' } }),
    );
    const session = runtime.open({ table: floats([3], [5, 6, 7]) }, { precision: 'bfloat16' });
    const lookUp = ({ ids }, { read }) => ({ rows: tf.gather(read('table'), ids) });
    expect(await session.run(lookUp, { ids: ints([2], [2, 0]) })).toEqual({ rows: floats([2], [7, 5]) });
    const convolve = ({ x }) => ({ y: tf.conv2d(x, x, 1, 'same') });
    await expect(session.run(convolve, { x: floats([1, 1, 1, 1], [2]) })).rejects.toThrow(
      '2.9.1 cannot convolve in bfloat16',
    );
    session.close();
  });

  test('a GPU that TensorFlow cannot use is an error if asked for, and a notice otherwise', async () => {
    const project = newProject();
    const env = { CUDA_VISIBLE_DEVICES: '99' };
    const runWith = async (...words) =>
      reportOf(
        await project.start(['run', 'pipeline.yaml', '--json', ...ON_TENSORFLOW, ...words], { env }).done,
      );
    const asked = await runWith('--device', 'gpu');
    expect([asked.having('failed'), asked.stderr]).toEqual([
      ['train@1'],
      expect.stringContaining('cannot use the GPU'),
    ]);
    const unasked = await runWith();
    expect([unasked.ok, unasked.stderr]).toEqual([true, expect.stringContaining('runs on the CPU')]);
  });
});
