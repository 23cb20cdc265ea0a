// Networks built straight from definitions, and stored models run on given inputs.
import { readFileSync } from 'node:fs';
import { mapValues } from '../../src/common/collections.ts';
import { SPECIAL_TOKENS } from '../../src/data/columns.ts';
import { outputNamedBy } from '../../src/engine/store/parts.ts';
import { decodeDefinition } from '../../src/models/definition.ts';
import { networkOf } from '../../src/models/network.ts';
import { asVariables, freshWeight } from '../../src/models/weights.ts';
import { openStored } from '../../src/nodes/shared/tensor-files.ts';
import { floats, ints, sizeOf } from '../../src/tensors/arrays.ts';
import { loadAll } from '../../src/tensors/memory.ts';
import { seeded } from './data.ts';
import { compute } from './numbers.ts';

export const numbers = (...shape) => ({ kind: 'values', shape });
export const classes = (count) => ({ kind: 'classes', names: [...'abcdefghij'.slice(0, count)] });
export const masks = (count, ...shape) => {
  const { names } = classes(count);
  return { kind: 'masks', names, values: names.map((_, id) => [id]), shape };
};
export const text = (size) => ({
  kind: 'text',
  vocabulary: [...SPECIAL_TOKENS, ...'abcdefghij'].slice(0, size),
  separator: ' ',
});

/** `definition` is spelled as in a JSON file, where defaults may be left out. */
export const networkFrom = (definition) =>
  networkOf(decodeDefinition(Buffer.from(JSON.stringify({ format: 1, ...definition }))));

/** Fresh weights, all moved a little, so that none which starts at 0 or 1 hides a mistake. */
export function unevenWeights(network) {
  const random = seeded(3);
  const entries = network.weights.map((spec) => {
    const { shape, values } = freshWeight(spec, 1);
    return [
      spec.name,
      floats(
        shape,
        values.map((value) => value + 0.2 * (random() - 0.5)),
      ),
    ];
  });
  return Object.fromEntries(entries);
}

/** A batch for the network. Its texts are `length` long, and each row has one more token of padding, up to two. */
export function randomBatch(network, size = 3, length = 4) {
  const random = seeded(size);
  const draw = (count, make) => Array.from({ length: count }, (_, at) => make(at));
  const columnOf = (column) => {
    if (column.kind === 'classes')
      return ints(
        [size],
        draw(size, (row) => row % column.names.length),
      );
    const shape = [size, ...(column.shape ?? [length])];
    if (column.kind === 'values')
      return floats(
        shape,
        draw(sizeOf(shape), () => 2 * random() - 1),
      );
    if (column.kind === 'masks')
      return ints(
        shape,
        draw(sizeOf(shape), (at) => (at % (column.names.length + 1)) - 1),
      );
    if (column.kind === 'ids')
      return ints(
        shape,
        draw(sizeOf(shape), () => column.size * random()),
      );
    const isPadding = (at) => at % length >= length - (Math.floor(at / length) % 3);
    return ints(
      shape,
      draw(sizeOf(shape), (at) => (isPadding(at) ? 0 : 1 + (column.vocabulary.length - 1) * random())),
    );
  };
  const { inputs, targets } = Object.values(network.outputs)[0].columns;
  const batch = mapValues({ ...inputs, ...(targets && { targets }) }, columnOf);
  return targets?.kind === 'text' ? { ...batch, previous: columnOf(targets) } : batch;
}

/** Each output, as at evaluation. */
export function predict(network, weights, batch, runtime = 'onnx') {
  const program = (inputs, effects) =>
    mapValues(network.outputs, ({ forward }) => forward(inputs, network.pass(effects)));
  return compute(runtime, program, batch, asVariables(weights));
}

/** The model that a step of an in-process run's report gave. */
export function modelOf(report, id) {
  return {
    network: networkOf(decodeDefinition(readFileSync(report.path(id, 'definition')))),
    weights: loadAll(openStored(report.store, outputNamedBy(report.store, report.digest(id)))),
  };
}

const stack = { width: 8, heads: 2, layers: 1, feedForward: 12 };
const convolution = { type: 'conv2d', filters: 3, kernel: 3 };
const picture = { inputs: { image: numbers(8, 6, 3) }, targets: classes(3) };
const translation = { inputs: { tokens: text(7) }, targets: text(8) };

/** Small definitions that between them use every layer, architecture and addition. */
export const ZOO = {
  mlp: {
    ...picture,
    arch: { type: 'mlp', hidden: [6, 5], norm: 'batchNorm', dropout: 0.2, activation: 'gelu' },
  },
  convnet: {
    ...picture,
    arch: {
      type: 'sequential',
      layers: [
        convolution,
        'batchNorm',
        'tanh',
        'maxPool',
        { ...convolution, stride: 2, padding: 2 },
        'sigmoid',
        'avgPool',
        'flatten',
        'layerNorm',
        'dense',
      ],
    },
  },
  'picture to picture': {
    inputs: { image: numbers(5, 4, 2) },
    targets: numbers(12, 12, 2),
    arch: {
      type: 'sequential',
      layers: [
        { ...convolution, dilation: 2, stride: 2 },
        { type: 'avgPool', size: 3, stride: 1, padding: 1 },
        'flatten',
        { type: 'dense', units: 12 },
        { type: 'leakyRelu', slope: 0.2 },
        { type: 'reshape', shape: [2, 2, 3] },
        { type: 'upsample', size: [3, 3], mode: 'bilinear' },
        { type: 'conv2dTranspose', kernel: 3, stride: 2, padding: 1, outputPadding: 1 },
        'upsample',
      ],
    },
  },
  unet: {
    inputs: { image: numbers(5, 4, 2) },
    targets: masks(3, 5, 4),
    arch: { type: 'unet', widths: [2, 3] },
  },
  'bag of words': {
    inputs: { tokens: text(9) },
    targets: classes(2),
    arch: { type: 'sequential', layers: [{ type: 'embedding', size: 4 }, 'globalAvgPool', 'relu', 'dense'] },
  },
  'small resnet': {
    ...picture,
    normalize: 'imagenet',
    arch: { type: 'resnet', depth: 8, widths: [3, 4, 5] },
  },
  'bottleneck resnet': {
    inputs: { image: numbers(15, 13, 3) },
    targets: classes(3),
    arch: { type: 'resnet', depth: 50, widths: [2, 3], blocks: [2, 1] },
  },
  vit: { ...picture, arch: { type: 'vit', ...stack, patch: 2, dropout: 0.1, attentionDropout: 0.1 } },
  'text encoder': {
    ...translation,
    targets: classes(3),
    arch: { type: 'transformer', ...stack, maxLength: 6 },
  },
  'encoder of token numbers': {
    inputs: { tokens: { kind: 'ids', shape: [5], size: 300 } },
    targets: numbers(2),
    arch: { type: 'transformer', ...stack, norm: 'post', activation: 'gelu' },
  },
  'decoder alone': {
    inputs: {},
    targets: text(8),
    arch: { type: 'transformer', ...stack, tieEmbeddings: true },
  },
  'encoder and decoder': { ...translation, arch: { type: 'transformer', ...stack, dropout: 0.1 } },
  'text, patches and frames': {
    inputs: { tokens: text(7), image: numbers(4, 4, 1), frames: numbers(3, 5) },
    targets: text(8),
    arch: { type: 'transformer', ...stack, patch: 2 },
    normalize: { mean: 0.5, std: 2 },
  },
  'text and video': {
    inputs: { tokens: text(7), array: numbers(3, 4, 2, 3) },
    targets: text(8),
    arch: { type: 'transformer', ...stack, patch: 2 },
  },
  'adapters, prompts and LoRA': {
    ...translation,
    arch: { type: 'transformer', ...stack },
    adapters: 3,
    prompts: 2,
    lora: 2,
  },
  'two heads': {
    inputs: picture.inputs,
    arch: { type: 'resnet', depth: 8, widths: [3, 4, 5] },
    heads: { kind: { targets: classes(3), hidden: [4] }, size: { targets: numbers(1), layer: 'layer2' } },
  },
};
