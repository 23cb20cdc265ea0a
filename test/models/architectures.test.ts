import { describe, expect, test } from 'vitest';
import { filterEntries } from '../../src/common/collections.ts';
import { valueAndGradients } from '../../src/compute/trace/gradients.ts';
import { freshWeight, parameterCount } from '../../src/models/weights.ts';
import { ints, rowOf, takeRows } from '../../src/tensors/arrays.ts';
import { defaultLoss, losses } from '../../src/training/losses/index.ts';
import {
  classes,
  networkFrom,
  numbers,
  predict,
  randomBatch,
  text,
  unevenWeights,
  ZOO,
} from '../support/networks.ts';
import { compute, expectClose } from '../support/numbers.ts';

/** The loss of the first output in training, and the gradient of every parameter. */
function gradientProgram(network) {
  const [output] = Object.values(network.outputs);
  const named = (role) => network.weights.filter((spec) => spec.role === role).map(({ name }) => name);
  return (batch, effects) => {
    const pass = network.pass(effects, { training: true, live: new Set(named('statistic')) });
    const context = { column: output.columns.targets, views: 1 };
    const loss = () =>
      losses.create(defaultLoss(output)).sum(output.forward(batch, pass), batch.targets, context);
    const weights = Object.fromEntries(named('parameter').map((name) => [name, effects.read(name)]));
    const { value, gradients } = valueAndGradients(loss, weights);
    return { loss: value, ...gradients };
  };
}

describe.each(Object.keys(ZOO))('%s', (name) => {
  const network = networkFrom(ZOO[name]);
  const [weights, batch, program] = [unevenWeights(network), randomBatch(network), gradientProgram(network)];

  test("has the reference runtime's gradients when compiled, and they are the slope of its loss", async () => {
    const compiled = await compute('onnx', program, batch, weights);
    const reference = await compute('reference', program, batch, weights);
    for (const [weight, wanted] of Object.entries(reference))
      expectClose(compiled[weight], wanted, 1e-4, weight);

    // Both runtimes use the gradients that are written by hand, so only the loss itself can vouch for those.
    const { loss: _, ...gradients } = compiled;
    const norm = Math.hypot(...Object.values(gradients).map(({ values }) => Math.hypot(...values)));
    const step = 1e-3;
    const lossAt = async (distance) => {
      const moved = Object.entries(gradients).map(([weight, { values }]) => [
        weight,
        {
          ...weights[weight],
          values: weights[weight].values.map((value, at) => value + (distance * values[at]) / norm),
        },
      ]);
      return (await compute('onnx', program, batch, { ...weights, ...Object.fromEntries(moved) })).loss
        .values[0];
    };
    expect(norm).toBeGreaterThan(0.1);
    expectClose(((await lossAt(step)) - (await lossAt(-step))) / (2 * step) / norm, 1, 0.02, 'the slope');
  });
});

describe('a transformer', () => {
  const network = networkFrom(ZOO['adapters, prompts and LoRA']);
  const weights = unevenWeights(network);
  const row = (...tokens) => ints([1, tokens.length], tokens);
  const logits = async (tokens, previous) =>
    (await predict(network, weights, { tokens, previous })).output.values;

  test('gives the same scores however much padding follows a text', async () => {
    const bare = await logits(row(4, 5, 2), row(1, 6));
    const padded = await logits(row(4, 5, 2, 0, 0, 0), row(1, 6, 0, 0));
    expectClose(padded.subarray(0, bare.length), bare);
  });

  test('does not let a token see those after it', async () => {
    const [first, second] = [await logits(row(4, 2), row(1, 6, 4)), await logits(row(4, 2), row(1, 6, 7))];
    expect(second.subarray(0, 16)).toEqual(first.subarray(0, 16));
    expect(second.subarray(16)).not.toEqual(first.subarray(16));
  });
});

test('a transformer reads a video as an image with its frames one below another', async () => {
  const arch = { type: 'transformer', width: 8, heads: 2, layers: 1, patch: 2 };
  const video = networkFrom({ arch, inputs: { array: numbers(3, 4, 6, 3) }, targets: classes(3) });
  const strip = networkFrom({ arch, inputs: { image: numbers(12, 6, 3) }, targets: classes(3) });
  const [weights, { array }] = [unevenWeights(video), randomBatch(video, 2)];
  const renamed = Object.entries(weights).map(([name, weight]) => [
    name.replace('.video.', '.image.'),
    weight,
  ]);
  const wanted = await predict(strip, Object.fromEntries(renamed), {
    image: { ...array, shape: [2, 12, 6, 3] },
  });
  expectClose((await predict(video, weights, { array })).output, wanted.output);
});

test.each(['bag of words', 'text encoder', 'small resnet'])(
  'in %s, a sample is scored the same alone as in a batch',
  async (name) => {
    const network = networkFrom(ZOO[name]);
    const [weights, batch] = [
      unevenWeights(network),
      filterEntries(randomBatch(network), (_, port) => port !== 'targets'),
    ];
    const [[port, all]] = Object.entries(batch);
    const last = port === 'tokens' ? ints([1, 2], rowOf(all, 2).slice(0, 2)) : takeRows(all, [2]);
    const { output } = await predict(network, weights, { [port]: last });
    expectClose(output, rowOf((await predict(network, weights, batch)).output, 2));
  },
);

// The counts that torchvision documents for its models.
test.each([
  [18, 11_689_512],
  [34, 21_797_672],
  [50, 25_557_032],
  [101, 44_549_160],
  [152, 60_192_808],
])("ResNet-%i has torchvision's number of parameters", (depth, count) => {
  const { weights } = networkFrom({
    arch: { type: 'resnet', depth },
    inputs: { image: numbers(224, 224, 3) },
    targets: numbers(1000),
  });
  expect(parameterCount(weights)).toBe(count);
});

test("a fresh weight depends on its name and the seed, and fills PyTorch's range", () => {
  const mlp = (hidden) =>
    networkFrom({ arch: { type: 'mlp', hidden }, inputs: { vector: numbers(16) }, targets: classes(2) });
  const first = (hidden, seed) => freshWeight(mlp(hidden).weights[0], seed).values;
  expect(first([64, 9], 1)).toEqual(first([64], 1));
  expect(first([64], 2)).not.toEqual(first([64], 1));
  expect(Math.max(...first([64], 1).map(Math.abs))).toBeCloseTo(1 / Math.sqrt(16), 2);
});

const transformer = (options) => ({ type: 'transformer', ...options });
const images = { inputs: { image: numbers(8, 8, 1) }, targets: classes(2) };

test.each([
  [
    'heads that do not divide the width',
    { ...images, arch: transformer({ width: 10 }) },
    /4 heads do not divide/,
  ],
  ['patches that do not tile', { ...images, arch: { type: 'vit', patch: 3 } }, /These do: 1, 2, 4, 8/],
  ['a resnet on vectors', { ...images, inputs: { vector: numbers(4) }, arch: 'resnet' }, /needs images/],
  [
    'a transformer on five axes',
    { ...images, inputs: { array: numbers(2, 2, 4, 4, 1) }, arch: 'transformer' },
    /reads text, images, videos/,
  ],
  ['maxLength without text', { ...images, arch: transformer({ maxLength: 9 }) }, /sees no text/],
  [
    'patch without images',
    { inputs: {}, targets: text(6), arch: transformer({ patch: 2 }) },
    /sees no images/,
  ],
  [
    'tied embeddings without a decoder',
    { ...images, arch: transformer({ tieEmbeddings: true }) },
    /no decoder/,
  ],
  [
    'normalization for other channels',
    { ...images, arch: 'mlp', normalize: 'imagenet' },
    /for 3 channels, and the images have 1/,
  ],
  ['the wrong kind', { ...images, arch: transformer({ kind: 'decoder' }) }, /needs `kind: encoder`/],
  [
    'heads on a language model',
    { inputs: {}, heads: { a: { units: 2 } }, arch: 'transformer' },
    /takes no `heads`/,
  ],
  ['adapters in a resnet', { ...images, arch: 'resnet', adapters: 4 }, /no place for adapters/],
  [
    'a head on no layer',
    { ...images, arch: 'vit', heads: { a: { units: 2, layer: 'block.0' } } },
    /"blocks.0"/,
  ],
  [
    'token numbers beyond maxLength',
    { ...ZOO['encoder of token numbers'], arch: transformer({ maxLength: 4 }) },
    /5 tokens long/,
  ],
  [
    'too much pooling',
    { ...images, arch: { type: 'sequential', layers: [{ type: 'maxPool', size: 5 }, 'maxPool'] } },
    /only 1 × 1/,
  ],
])('a model with %s is refused', (_, definition, message) => {
  expect(() => networkFrom(definition)).toThrow(message);
});
