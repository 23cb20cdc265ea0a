// Ways to store a weight in fewer bytes, and the noise that prepares a model for each while it trains.
import * as z from 'zod';
import { range } from '../../common/collections.ts';
import { UserError, within } from '../../common/errors.ts';
import type { Random } from '../../common/random.ts';
import { createRegistry } from '../../common/registry.ts';
import { count } from '../../common/schema.ts';
import type { Effects } from '../../compute/program.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import { straightThrough } from '../../compute/trace/gradients.ts';
import { floats, type NdArray, type NdArrays, rowOf, zeros } from '../../tensors/arrays.ts';
import type { WeightSpec } from '../blueprint.ts';
import type { QuantizationScheme } from '../definition.ts';
import { matchingSpecs } from '../weights.ts';
import { kMeans } from './kmeans.ts';
import { rowShape } from './storage.ts';

/** All of its functions see a weight as one row for each output. */
export interface Quantizer {
  /** Why it cannot take rows of this length, if it cannot. */
  whyUnfit?(columns: number): string | undefined;
  scheme(rows: number, columns: number): QuantizationScheme;
  /** The stored tensors, by suffix. */
  quantize(rows: NdArray, random: Random): NdArrays;
  /** Changes a share `rate` of the weight as quantization will. */
  noise(rows: Tensor, rate: number, mask: Effects['mask']): Tensor;
}

export const quantizers = createRegistry<Quantizer>('quantizer');

const LEVELS = 255;
/** Keeps the scale of a row of zeros above 0. */
const LEAST_RANGE = 1e-12;

quantizers.define({
  type: 'int8',
  version: 1,
  description:
    'One byte for each number, with a scale and a zero point for each output, from its lowest and highest value.',
  options: {},
  create: () => ({
    scheme: () => ({ type: 'int8' }),
    quantize(rows) {
      const codes = zeros(rows.shape, 'uint8');
      const scale = zeros([rows.shape[0], 1]);
      const zero = zeros([rows.shape[0], 1], 'uint8');
      for (const row of range(rows.shape[0])) {
        const values = rowOf(rows, row) as Float32Array;
        const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b), 0));
        scale.values[row] = Math.max(high - low, LEAST_RANGE) / LEVELS;
        zero.values[row] = Math.round(-low / scale.values[row]);
        const unclipped = values.map((value) => Math.round(value / scale.values[row]) + zero.values[row]);
        rowOf(codes, row).set(Uint8ClampedArray.from(unclipped));
      }
      return { codes, scale, zero };
    },
    noise: (rows, rate, mask) =>
      straightThrough(rows, (x) => {
        const low = tf.minimum(tf.min(x, 1, true), 0);
        const scale = tf.div(tf.maximum(tf.sub(tf.maximum(tf.max(x, 1, true), 0), low), LEAST_RANGE), LEVELS);
        const zero = tf.round(tf.div(tf.neg(low), scale));
        const codes = tf.clipByValue(tf.add(tf.round(tf.div(x, scale)), zero), 0, LEVELS);
        return tf.add(x, tf.mul(tf.sub(tf.mul(tf.sub(codes, zero), scale), x), mask(x.shape, rate, 1)));
      }),
  }),
});

quantizers.define({
  type: 'product',
  version: 1,
  description:
    "Product quantization: each block of an output's inputs becomes one byte, which picks a centroid. The centroids can be trained further.",
  options: {
    blockSize: count.default(8).describe('A block holds this many numbers.'),
    centroids: z
      .int()
      .min(2)
      .max(256)
      .default(256)
      .describe('Each weight gets this many centroids, or one for each block if it has fewer blocks.'),
    iterations: count.default(15).describe('k-means runs for this many iterations.'),
  },
  create({ blockSize, centroids, iterations }) {
    const clustersFor = (size: number): number => Math.min(centroids, size / blockSize);
    return {
      whyUnfit: (columns) =>
        columns % blockSize === 0
          ? undefined
          : `its ${columns} inputs are not a multiple of the block size ${blockSize}`,
      scheme: (rows, columns) => ({ type: 'product', blockSize, centroids: clustersFor(rows * columns) }),
      quantize({ values }, random) {
        const clusters = clustersFor(values.length);
        const found = kMeans(values as Float32Array, blockSize, clusters, iterations, random);
        return {
          centroids: floats([clusters, blockSize], found.centroids),
          codes: { shape: [found.codes.length], dtype: 'uint8', values: found.codes },
        };
      },
      noise(rows, rate, mask) {
        const blocks = tf.reshape(rows, [-1, blockSize]);
        return tf.mul(blocks, mask([blocks.shape[0], 1], 1 - rate, 1 / (1 - rate)));
      },
    };
  },
});

/** The weights that `wanted` names, or else every matrix and table that the quantizer can take. */
export function quantizable(
  weights: readonly WeightSpec[],
  quantizer: Quantizer,
  wanted?: readonly string[],
): WeightSpec[] {
  const candidates = weights.filter(({ form }) => form);
  const whyUnfit = (spec: WeightSpec): string | undefined => quantizer.whyUnfit?.(rowShape(spec)[1]);
  const chosen = wanted
    ? within(['weights'], () => matchingSpecs(wanted, candidates))
    : candidates.filter((spec) => !whyUnfit(spec));
  const refused = chosen.find(whyUnfit);
  if (refused) throw new UserError(`${refused.name} cannot be quantized: ${whyUnfit(refused)}.`, ['weights']);
  if (chosen.length === 0) throw new UserError('The model has no weight left that this method can quantize.');
  return chosen;
}

export function weightAsRows({ values }: NdArray, spec: WeightSpec): NdArray {
  const [rows, columns] = rowShape(spec);
  if (spec.form === 'table') return floats([rows, columns], values);
  return floats(
    [rows, columns],
    Float32Array.from(values, (_, at) => values[(at % columns) * rows + Math.floor(at / columns)]),
  );
}
