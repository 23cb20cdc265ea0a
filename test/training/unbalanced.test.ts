// Class weights and focal losses against PyTorch's, and the balanced order of samples.
import { expect, test } from 'vitest';
import '../../src/api/bundled-plugins.ts';
import { chunks, range } from '../../src/common/collections.ts';
import { tf } from '../../src/compute/tf.ts';
import { valueAndGradients } from '../../src/compute/trace/gradients.ts';
import { balancedOrder } from '../../src/data/batching/balanced.ts';
import { batchStream } from '../../src/data/batching/stream.ts';
import { maskEncoder } from '../../src/data/modalities/masks.ts';
import { tagEncoder } from '../../src/data/modalities/tags.ts';
import { countClasses } from '../../src/data/splits/split.ts';
import { withClassWeights } from '../../src/training/losses/class-weights.ts';
import { checkLoss, losses, sizeUnder } from '../../src/training/losses/index.ts';
import { basics, inProcessProject } from '../support/in-process.ts';
import { casesOf, compute, expectClose, floatsOf, intsOf, RUNTIMES } from '../support/numbers.ts';

test.each(casesOf('metrics/unbalanced', /^loss/))("$name is PyTorch's", async (given) => {
  const { choice, column, name } = given;
  const loss = losses.create(losses.choose(choice));
  const targets = (column.kind === 'values' || name.endsWith('mixed') ? floatsOf : intsOf)(given.targets);
  const size = sizeUnder(loss, { targets }, column);
  const program = ({ output, targets }) => {
    const mean = () => tf.div(loss.sum(output, targets, { column, views: 1 }), size);
    const { value, gradients } = valueAndGradients(mean, { output });
    return { value, gradient: gradients.output };
  };
  const found = await compute(RUNTIMES[0], program, { output: floatsOf(given.output), targets });
  expectClose(found.value, given.loss, 1e-6);
  expectClose(found.gradient, given.grad, 1e-6);
});

test("balanced weights are scikit-learn's, and go by the model's names", () => {
  const [{ counts, weights }] = casesOf('metrics/unbalanced', /^balanced/);
  const data = {
    targets: { kind: 'classes', names: ['a', 'b', 'c', 'd'] },
    splits: { train: { hasTargets: true, classCounts: [...counts, 0] } },
  };
  const model = { kind: 'classes', names: ['D', 'C', 'B', 'A'] };
  const loss = losses.choose({ type: 'focal', classWeights: 'balanced' });
  const [A, B, C] = weights.map((weight) => expect.closeTo(weight, 12));
  expect(withClassWeights(loss, model, data, 'train').classWeights).toEqual({ A, B, C });
});

test('balanced weights count words and pixels, and nothing that is ignored', () => {
  const context = { hasTraining: true, warn() {} };
  function weightsOf(encoder, samples, inputs) {
    for (const sample of samples) encoder.fit?.(sample);
    for (const [at, sample] of samples.entries())
      encoder.encode(sample, { name: 'it', split: at > 0 ? 'train' : 'valid', isForFitting: at > 0 });
    const targets = encoder.column(inputs);
    const splits = { train: { hasTargets: true, targetCounts: encoder.counts('train') } };
    const loss = losses.choose({ type: 'crossEntropy', classWeights: 'balanced' });
    return withClassWeights(loss, targets, { targets, splits }, 'train').classWeights;
  }
  const tags = ['BB', 'AAB', 'A'].map((letters) => ({ kind: 'tags', tags: [...letters] }));
  expect(weightsOf(tagEncoder(tags[0], context), tags)).toEqual({ A: 2 / 3, B: 2 });
  // The last mask is stored smaller, and is stretched in a batch.
  const masks = [[[1, 1]], [[0, 0, 1, 255]], [[0]]].map((rows) => ({ kind: 'mask', pixels: intsOf(rows) }));
  const picture = { kind: 'values', shape: [1, 4, 1] };
  expect(weightsOf(maskEncoder(masks[0], context), masks, [picture])).toEqual({ 0: 3.5 / 6, 1: 3.5 });
});

test('a weighted mean is over the whole update, and validation takes it too', async () => {
  // Tiny weights must train as large ones of the same ratios do.
  const stage = (scale, options) => ({
    ...basics().train,
    loss: { type: 'crossEntropy', classWeights: { 0: 9 * scale, 1: scale, 2: 0 } },
    optimizer: { type: 'sgd', lr: 0.5 },
    ...options,
  });
  const taught = { objective: 'distillation', models: { teacher: 'train' } };
  const scored = (model) => ({ type: 'validate', model, data: 'data', split: 'train' });
  const run = await inProcessProject().run({
    ...basics(),
    train: stage(1, { batchSize: 36 }),
    parts: stage(1e-3, { batchSize: 12, accumulate: 3 }),
    student: stage(1, { ...taught, batchSize: 36 }),
    studentInParts: stage(1, { ...taught, batchSize: 12, accumulate: 3 }),
    before: { ...scored('train'), untrained: true },
  });
  for (const ids of [
    ['train@1', 'parts@1'],
    ['student@1', 'studentInParts@1'],
  ]) {
    const [whole, parts] = ids.map((id) => run.weights(id));
    expect(whole).not.toEqual(run.weights('net'));
    for (const name of Object.keys(whole)) expectClose(parts[name], whole[name], 1e-6, name);
  }
  expectClose(run.metrics('studentInParts@1').supervised, run.metrics('train@1').loss, 1e-6);
  for (const id of ['parts@1', 'before@0'])
    expectClose(run.metrics(id).loss, run.metrics('train@1').loss, 1e-6);
});

test.each([
  [{ loss: { type: 'focal', classWeights: { cat: 2 } } }, 'The model has no class "cat"'],
  [{ loss: { type: 'focal', classWeights: { 0: 0, 1: 0, 2: 0 } } }, 'Every class has the weight 0'],
  [{ loss: { type: 'crossEntropy', classWeights: 'balanced' }, balanceClasses: true }, 'twice'],
  [{ loss: { type: 'crossEntropy', classWeights: 'balanced' }, dropWorst: 0.1 }, 'does not go with'],
  [{ loss: { type: 'binaryCrossEntropy', positiveWeight: [1, 2] } }, '3 outputs, and this list has 2'],
  [{ balanceClasses: true, sameClass: true }, 'does not go with `sameClass`'],
])('%j is refused', async (train, message) => {
  expect(await inProcessProject().refusal(basics({ train }))).toContain(message);
});

test("a plugin's loss with the name of a built-in one may take probabilities", () => {
  const columns = { inputs: {}, targets: { kind: 'values', shape: [2] } };
  const output = { shape: [2], columns, finalActivation: 'sigmoid' };
  const loss = losses.choose('binaryFocal');
  expect(() => checkLoss(loss, output)).toThrow('ends in a sigmoid');
  expect(() => checkLoss({ ...loss, version: 'the hash of its code' }, output)).not.toThrow();
});

test('the classes take turns, and each goes through all of its samples before it repeats one', () => {
  const labels = range(100).map((sample) => (sample < 90 ? 0 : sample < 99 ? 1 : 3));
  const passes = range(6).map((pass) => balancedOrder(labels, pass, [1]));
  const countsIn = (samples) =>
    countClasses(
      samples.map((sample) => labels[sample]),
      4,
    );
  expect(countsIn(passes.flat())).toEqual([200, 200, 0, 200]);
  for (const batch of chunks(passes[0].slice(0, 96), 12)) expect(countsIn(batch)).toEqual([4, 4, 0, 4]);
  const cycles = chunks(
    passes.flat().filter((sample) => sample < 90),
    90,
  );
  for (const cycle of cycles.slice(0, 2)) expect(cycle.toSorted((a, b) => a - b)).toEqual(range(90));
  expect(cycles[1]).not.toEqual(cycles[0]);
  expect(balancedOrder(labels, 4, [1])).toEqual(passes[4]);
  expect(balancedOrder(labels, 4, [2])).not.toEqual(passes[4]);
  expect(balancedOrder([0, 0, 0, 1], 1)).toEqual([2, 3, 0, 3]);
});

test('balanced batches can be taken up at any position', () => {
  const labels = intsOf(range(20).map((sample) => +(sample > 17)));
  const batching = { batchSize: 6, shuffle: true, balanceClasses: true };
  function take(from, count) {
    const stream = batchStream([{ split: { count: 20, labels }, batching, weight: 1 }], 1, from);
    return range(count).map(() => stream.next().value.samples);
  }
  expect(take(9, 5)).toEqual(take(0, 14).slice(9));
  expect(take(0, 1)[0].filter((sample) => sample > 17)).toHaveLength(3);
});
