// Models of videos in whole pipelines.
import { InferenceSession, Tensor } from 'onnxruntime-node';
import { expect, test } from 'vitest';
import '../../src/api/bundled-plugins.ts';
import { range } from '../../src/common/collections.ts';
import { asOnnx } from '../../src/models/checkpoints/export.ts';
import { floats, takeRows } from '../../src/tensors/arrays.ts';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import { basics, inProcessProject } from '../support/in-process.ts';
import { networkFrom, numbers, predict, randomBatch, unevenWeights } from '../support/networks.ts';
import { expectClose } from '../support/numbers.ts';

const FRAME = {
  type: 'sequential',
  layers: ['flatten', { type: 'dense', units: 6 }, 'batchNorm', 'tanh', 'dense'],
};
const EACH_FRAME = { type: 'eachFrame', units: 3, arch: FRAME };

/** 24 videos of 10 frames, in three classes. A quarter are for validation. */
const videoProject = () => inProcessProject(clusters({ count: 24, shape: [10, 4, 4, 1] }));
const onVideos = ({ net, train, ...more } = {}) =>
  basics({ net: { arch: EACH_FRAME, ...net }, train: { loss: 'tcc', batchSize: 6, ...train }, ...more });
const judging = (evaluators, more) => ({
  type: 'downstreamEval',
  model: 'train@last',
  data: 'data',
  evaluators,
  ...more,
});

test('eachFrame gives for each frame what its model gives for that picture, with the same weights', async () => {
  const arch = { type: 'resnet', depth: 8, widths: [2, 2, 3] };
  const normalize = { mean: [0.1, 0.2, 0.3], std: 2 };
  const videos = networkFrom({
    inputs: { array: numbers(2, 6, 6, 3) },
    normalize,
    arch: { type: 'eachFrame', arch, units: 4 },
  });
  const pictures = networkFrom({ inputs: { image: numbers(6, 6, 3) }, targets: numbers(4), normalize, arch });
  const [weights, { array }] = [unevenWeights(pictures), randomBatch(videos)];
  const { output } = await predict(videos, weights, { array });
  expect(output.shape).toEqual([3, 2, 4]);
  expectClose(
    output,
    (await predict(pictures, weights, { image: floats([6, 6, 6, 3], array.values) })).output,
  );
});

test('with `unitLength`, every frame has a vector of length 1', async () => {
  const network = networkFrom({
    inputs: { array: numbers(2, 2, 2, 1) },
    arch: { ...EACH_FRAME, unitLength: true },
  });
  const { output } = await predict(network, unevenWeights(network), randomBatch(network));
  const rows = range(6).map((row) => takeRows(floats([6, 3], output.values), [row]).values);
  expectClose(
    rows.map((row) => Math.hypot(...row)),
    Array(6).fill(1),
  );
});

test('exported to ONNX, eachFrame gives the same vectors', async () => {
  const network = networkFrom({
    inputs: { array: numbers(2, 2, 2, 1) },
    arch: { ...EACH_FRAME, decoder: 2 },
  });
  const [weights, { array }] = [unevenWeights(network), randomBatch(network, 5)];
  const session = await InferenceSession.create(asOnnx(network, weights, {}).model, { intraOpNumThreads: 1 });
  const { output } = await session.run({ array: new Tensor(array.values, array.shape) });
  await session.release();
  expect(output.dims).toEqual([5, 2, 3]);
  expectClose(output.data, (await predict(network, weights, { array })).output);
});

test('a stage that draws frames, cycles and augmentations resumes to the same bytes', async () => {
  const nodes = onVideos({
    train: {
      loss: { type: 'tcc', cycleLength: 3 },
      frames: { type: 'uniform', count: 4 },
      augment: 'flip',
      batchSize: 4,
      sameClass: true,
      dropLast: true,
      epochs: 2,
      logEvery: 1,
    },
    valid: { type: 'validate', model: 'train@last', data: 'data', batchSize: 4 },
  });
  const project = videoProject();
  const whole = await project.run(nodes, { store: 'whole' });
  await project.interrupted(
    nodes,
    ({ kind, step, progress }) => kind === 'progress' && step.id === 'train@2' && progress.done === 1,
  );
  const resumed = await project.run(nodes);
  expect(resumed.step('train@2').resumedAt).toBe(4);
  expect(resumed.results).toEqual(whole.results);
  expect(whole.metrics('valid').loss).toBeGreaterThan(0);
});

test('lifs trains the decoder, and evaluators of both kinds share a node', async () => {
  const report = await videoProject().run(
    onVideos({
      net: { arch: { ...EACH_FRAME, decoder: 4 } },
      train: { loss: 'lifs' },
      usual: judging(['knn', 'kendallsTau', 'reconstructions'], { split: ['train', 'valid'] }),
      named: judging('kendallsTau', { layer: 'dense2', split: 'train' }),
      inner: judging('kendallsTau', { layer: 'flatten1', split: 'train' }),
      fewer: judging('kendallsTau', { split: 'train', maxVideos: 2 }),
    }),
  );
  expect(report.weights('train@1')['decoder.fc1.weight']).not.toEqual(
    report.weights('net')['decoder.fc1.weight'],
  );
  expect(report.metrics('usual')['valid.knn.accuracy']).toBeGreaterThan(0.5);
  expect(Object.keys(report.step('usual').outputs)).toContain('valid.reconstructions.frames');
  const tau = report.metrics('usual')['train.kendallsTau.tau'];
  const isSame = (id) => report.metrics(id)['kendallsTau.tau'] === tau;
  expect(['named', 'inner', 'fewer'].map(isSame)).toEqual([true, false, false]);
});

test('with a head, the frames are averaged and videos are classified', async () => {
  const report = await videoProject().run(
    onVideos({
      net: { heads: { kind: 'data' } },
      train: { loss: undefined, frames: 'uniform', epochs: 6, optimizer: { type: 'adam', lr: 0.05 } },
      valid: { type: 'validate', model: 'train@last', data: 'data' },
    }),
  );
  expect(report.metrics('valid').accuracy).toBe(1);
});

test.each([
  [{ train: { loss: undefined } }, 'use a loss on frames: tcc, tcn'],
  [{ train: { batchSize: 17 } }, 'a batch would hold 1 video. Add `dropLast: true`'],
  [{ train: { batchSize: 2, loss: { type: 'tcc', cycleLength: 3 } } }, 'Raise `batchSize`'],
  [{ train: { batchSize: 7, sameClass: true, dropLast: true } }, 'No batch would be full'],
  [{ train: { loss: { type: 'tcc', huberDelta: 1 } } }, 'goes with `kind: regressionHuber`'],
  [{ train: { loss: 'tcn', frames: { type: 'window', count: 9 } } }, 'at least 10 frames'],
  [
    { train: { loss: 'tcnCrossEntropy', frames: 'window' } },
    'needs the frames that uniformWithPositives gives',
  ],
  [{ train: { frames: { type: 'uniformWithPositives', count: 5 } } }, 'must be even'],
  [{ train: { loss: 'goalClassifier' } }, '`units: 1`, not 3'],
  [{ train: { loss: 'lifs' } }, 'Give it `decoder'],
  [{ net: { arch: 'mlp' } }, 'Use a model of `arch: eachFrame`'],
  [
    { net: { arch: 'mlp' }, train: { loss: undefined, frames: { type: 'window', count: 4 } } },
    'takes 10 frames',
  ],
  [{ net: { arch: { ...EACH_FRAME, arch: { type: 'sequential', layers: ['flatten'] } } } }, 'must give [3]'],
  [{ judge: judging({ type: 'reward', heldOut: 7 }) }, 'No video has the class "7"'],
  [{ judge: judging({ type: 'reward', from: 'logit' }) }, 'a frame has 3'],
  [{ judge: judging({ type: 'cycleConsistency', ways: 3 }) }, 'needs 2 more of its own class'],
  [{ judge: judging('reconstructions') }, 'reconstructs nothing'],
  [{ judge: judging('kendallsTau', { fitSplit: 'train' }) }, 'none of these evaluators learns'],
  [{ judge: judging('knn', { maxVideos: 2 }) }, 'is for evaluators of videos'],
])('%j is refused before anything is trained', async (parts, message) => {
  expect(await videoProject().refusal(onVideos(parts))).toContain(message);
});

test.each([
  [{ train: { frames: 'uniform' } }, 'This needs videos'],
  [{ net: { arch: EACH_FRAME } }, 'eachFrame needs videos'],
  [{ judge: judging('kendallsTau') }, 'Use a model of `arch: eachFrame`'],
  [
    {
      plain: { ...CLUSTER_DATA, splits: { train: 'x.npy' } },
      train: { data: 'plain', loss: 'infoNce', views: 2, augment: { type: 'flip' }, sameClass: true },
    },
    'has no classes',
  ],
])('on pictures, %j is refused', async (parts, message) => {
  expect(await inProcessProject(clusters({ shape: [4, 4, 1] })).refusal(basics(parts))).toContain(message);
});
