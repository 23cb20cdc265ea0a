// Turns tokens, images, videos and frames into sequences of vectors that know their positions.
import { range } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import type { Shape } from '../../tensors/arrays.ts';
import { type Blueprint, type Module, normalInit } from '../blueprint.ts';
import { conv2d } from '../layers/modules.ts';

/** As in "Attention is all you need", with the sines in the first half, as fairseq lays them out. */
function sinusoids(length: number, width: number): number[][] {
  const half = Math.ceil(width / 2);
  return range(length).map((position) =>
    range(width).map((index) =>
      (index < half ? Math.sin : Math.cos)(position / 10_000 ** ((index % half) / half)),
    ),
  );
}

/** A table's row for each position. Padding, which may lie before a text or beyond the table, takes the nearest. */
export function rowsAt(table: Tensor, positions: Tensor): Tensor {
  const [first, last] = [0, table.shape[0] - 1].map((row) => tf.scalar(row, 'int32'));
  return tf.gather(table, tf.minimum(tf.maximum(positions, first), last));
}

export const addSinusoids: Module = (x, { cache }) => {
  const [, length, width] = x.shape as number[];
  const table = tf.tensor2d(sinusoids(length + (cache?.pastPositions?.shape[1] ?? 0), width));
  return tf.add(x, cache ? rowsAt(table, cache.positions) : table);
};

export function learnedPositions(blueprint: Blueprint, name: string, longest: number, width: number): Module {
  const table = blueprint.weight(name, [1, longest, width], normalInit(0.02));
  return (x, pass) => {
    if (pass.cache)
      return tf.add(x, rowsAt(tf.reshape(pass.weight(table), [-1, width]), pass.cache.positions));
    const length = x.shape[1] as number;
    // Only padding can lie beyond the table: every batch's texts are checked first.
    const covering = tf.pad(pass.weight(table), [
      [0, 0],
      [0, Math.max(0, length - longest)],
      [0, 0],
    ]);
    return tf.add(x, tf.slice(covering, [0, 0, 0], [1, length, width]));
  };
}

/** Makes a sequence of `length` vectors of each sample. */
export interface Embedder {
  length: number;
  apply: Module;
}

export function patches(
  blueprint: Blueprint,
  name: string,
  image: Shape,
  patch: number,
  width: number,
): Embedder {
  const [height, across, channels] = image;
  if (height % patch !== 0 || across % patch !== 0) {
    const fitting = range(Math.min(height, 32))
      .map((index) => index + 1)
      .filter((size) => height % size === 0 && across % size === 0);
    throw new UserError(
      `Patches of ${patch} do not tile images of ${height} × ${across}. These do: ${fitting.join(', ')}.`,
      ['patch'],
    );
  }
  const project = conv2d(blueprint, name, channels, width, { kernel: patch, stride: patch, padding: 0 });
  const length = (height / patch) * (across / patch);
  return { length, apply: (x, pass) => tf.reshape(project(x, pass), [-1, length, width]) };
}

/** The patches of one frame after another. All frames share one projection, so only positions tell them apart. */
export function videoPatches(
  blueprint: Blueprint,
  name: string,
  [frames, ...image]: Shape,
  patch: number,
  width: number,
): Embedder {
  const ofFrame = patches(blueprint, name, image, patch, width);
  const length = frames * ofFrame.length;
  return {
    length,
    apply: (x, pass) => tf.reshape(ofFrame.apply(tf.reshape(x, [-1, ...image]), pass), [-1, length, width]),
  };
}
