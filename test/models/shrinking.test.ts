// mergeModels and quantize.
import { describe, expect, test } from 'vitest';
import { mean } from '../../src/common/collections.ts';
import { randomStream } from '../../src/common/random.ts';
import { tf } from '../../src/compute/tf.ts';
import { valueAndGradients } from '../../src/compute/trace/gradients.ts';
import { kMeans } from '../../src/models/quantization/kmeans.ts';
import { quantizers } from '../../src/models/quantization/quantizers.ts';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import {
  basics,
  inProcessProject,
  REVERSAL_DATA,
  reversals,
  TINY_TRANSFORMER,
} from '../support/in-process.ts';
import { modelOf } from '../support/networks.ts';
import { compute, expectClose, floatsOf } from '../support/numbers.ts';

const score = (model) => ({ type: 'validate', model, data: 'data' });
const optimizer = { type: 'adam', lr: 0.02 };

describe('mergeModels', () => {
  const merge = (options) => ({ type: 'mergeModels', ...options });

  test('interpolates two models, and averages several or the best or last epochs', async () => {
    const report = await inProcessProject().run(
      basics({
        train: { epochs: 4, optimizer, ema: 0.5 },
        valid: score('train'),
        blend: merge({ models: ['train@1', 'train@4'], lambda: 0.25 }),
        same: merge({ models: ['net', 'net', 'net'] }),
        last: merge({ model: 'train', last: 3 }),
        worst: merge({ model: 'train', best: 2, metric: 'valid.loss', mode: 'max' }),
        averages: merge({ model: 'train', last: 2, useEma: true }),
        scored: score('last'),
      }),
    );
    const of = (id, output) => report.weights(id, output)['fc1.weight'];
    const meanOf = (epochs, output) =>
      of('net').map((_, at) => mean(epochs.map((epoch) => of(`train@${epoch}`, output)[at])));
    expectClose(of('blend'), meanOf([1, 4, 4, 4]), 1e-7);
    expectClose(of('last'), meanOf([2, 3, 4]), 1e-7);
    expectClose(of('worst'), meanOf([1, 2]), 1e-7);
    expectClose(of('averages'), meanOf([3, 4], 'ema'), 1e-7);
    expect(report.digest('same')).toBe(report.digest('net'));
    expect(report.metrics('last')).toEqual({ parameters: 83, bytes: expect.any(Number) });
    expect(report.metrics('scored').loss).toBeLessThan(report.metrics('valid@1').loss);
  });

  test('takes models that differ in dropout, and refuses those that compute something else', async () => {
    const project = inProcessProject();
    const pair = (arch, data = 'data') =>
      basics({
        reordered: { ...CLUSTER_DATA, classes: [2, 1, 0] },
        other: { type: 'buildModel', data, arch: { type: 'mlp', hidden: [8], ...arch } },
        both: merge({ models: ['net', 'other'] }),
      });
    expect(await project.refusal(pair({ hidden: [9] }))).toContain('other weights');
    expect(await project.refusal(pair({ activation: 'tanh' }))).toContain('another architecture');
    expect(await project.refusal(pair({}, 'reordered'))).toContain('other inputs, classes or tokens');
    expect(await project.refusal(basics({ both: merge({ model: 'train', last: 2 }) }))).toContain(
      'only 1 epoch',
    );
    expect((await project.run(pair({ dropout: 0.5 }))).ran).toContain('both');
  });
});

describe('quantize', () => {
  const files = clusters({ count: 96, shape: [32], noise: 3 });
  const wide = { net: { arch: { type: 'mlp', hidden: [64] } }, train: { optimizer, epochs: 2 } };
  const product = { type: 'product', blockSize: 4, centroids: 4 };

  test('to int8 keeps each weight within half a step, and the score with it', async () => {
    const report = await inProcessProject(files).run(
      basics({
        ...wide,
        small: { type: 'quantize', model: 'train' },
        before: score('train@last'),
        after: score('small'),
      }),
    );
    const { weights } = modelOf(report, 'small');
    const [codes, scale, zero] = ['codes', 'scale', 'zero'].map(
      (part) => weights[`fc1.weight.${part}`].values,
    );
    const errors = report.weights('train@2')['fc1.weight'].map((value, at) => {
      const [input, output] = [Math.floor(at / 64), at % 64];
      return Math.abs(codes[output * 32 + input] - zero[output] - value / scale[output]);
    });
    expect(Math.max(...errors)).toBeLessThanOrEqual(0.5001);
    expect(report.metrics('small').compression).toBeCloseTo((4 * 2307) / (2240 + 67 * (4 + 4 + 1)));
    expect(report.metrics('after').loss).toBeCloseTo(report.metrics('before').loss, 2);
  });

  test('by stages trains the centroids between them, and never moves a code', async () => {
    const stage = (model, weights) => ({ type: 'quantize', model, method: product, weights });
    const retrain = (model) => ({ ...basics(wide).train, model });
    const report = await inProcessProject(files).run(
      basics({
        ...wide,
        first: stage('train', 'fc1.*'),
        mended: retrain('first'),
        second: stage('mended', 'head.*'),
        final: retrain('second'),
        transfer: { type: 'buildModel', from: 'final', reset: 'head.*' },
        before: { ...score('second'), split: 'train' },
        after: { ...score('final@last'), split: 'train' },
      }),
    );
    const [first, final] = [modelOf(report, 'first').weights, modelOf(report, 'final@2').weights];
    expect(final['fc1.weight.codes']).toEqual(first['fc1.weight.codes']);
    expect(final['fc1.weight.centroids']).not.toEqual(first['fc1.weight.centroids']);
    expect(report.metrics('second').bytes).toBeLessThan(report.metrics('first').bytes);
    expect(report.metrics('after').loss).toBeLessThan(report.metrics('before').loss);
    expect(Object.keys(modelOf(report, 'transfer').network.definition.packed)).toEqual(['fc1.weight']);
  });

  test('takes the tables of a transformer, which can then be tuned with LoRA', async () => {
    const report = await inProcessProject(reversals()).run(
      basics({
        data: REVERSAL_DATA,
        net: { arch: { ...TINY_TRANSFORMER, tieEmbeddings: true } },
        small: { type: 'quantize', model: 'net' },
        tuned: { type: 'buildModel', from: 'small', lora: 2 },
        train: { model: 'tuned', batchSize: 36, optimizer },
        before: score('net'),
        after: score('small'),
      }),
    );
    expect(report.metrics('after').loss).toBeCloseTo(report.metrics('before').loss, 1);
    const codesOf = (id) => modelOf(report, id).weights['decoder.embed_tokens.weight.codes'];
    expect(codesOf('train@1')).toEqual(codesOf('small'));
    expect(report.digest('train@1')).not.toBe(report.digest('tuned'));
  });

  test('says which weight a block size does not fit', async () => {
    const small = { type: 'quantize', model: 'net', method: 'product', weights: 'fc1.*' };
    expect(await inProcessProject().refusal(basics({ small }))).toContain(
      'its 6 inputs are not a multiple of the block size 8',
    );
  });

  test('finds clusters that are far apart, even from a start with an empty one', () => {
    const points = Float32Array.of(0, 0, 0, 0, 0, 0, 10, 11, 50, 51);
    const { centroids, codes } = kMeans(points, 1, 3, 15, randomStream(1));
    expect(Array.from(codes, (code) => centroids[code])).toEqual([0, 0, 0, 0, 0, 0, 10.5, 10.5, 50.5, 50.5]);
  });
});

describe('quantization noise', () => {
  const rows = floatsOf([
    [-0.31, 0.52, 0.93, 0.14],
    [0.4, 0.013, 0.2, 0.77],
  ]);
  const disturb = (method, rate) => {
    const { noise } = quantizers.create(quantizers.choose(method));
    const program = ({ x }, { mask }) => ({
      noisy: noise(x, rate, mask),
      gradient: valueAndGradients(() => tf.sum(noise(x, rate, mask)), { x }).gradients.x,
    });
    return compute('onnx', program, { x: rows });
  };

  test('for int8 gives what packing will, and lets the gradient through', async () => {
    const { codes, scale, zero } = quantizers.create(quantizers.choose('int8')).quantize(rows);
    const unpacked = Array.from(
      codes.values,
      (code, at) => (code - zero.values[at >> 2]) * scale.values[at >> 2],
    );
    const { noisy, gradient } = await disturb('int8', 1);
    expectClose(noisy, unpacked, 1e-6);
    expect([...gradient.values]).toEqual(Array(8).fill(1));
  });

  test('for product quantization drops whole blocks, and scales the others up', async () => {
    const { noisy } = await disturb({ type: 'product', blockSize: 2 }, 0.5);
    const factors = Array.from(noisy.values, (value, at) => Math.abs(value / rows.values[at]));
    expect(new Set(factors)).toEqual(new Set([0, 2]));
    expect(factors).toEqual(factors.map((_, at) => factors[at & ~1]));
  });
});
