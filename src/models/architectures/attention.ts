// Multi-head attention between queries, keys and values that are already projected, with its masks and its cache.
import { range } from '../../common/collections.ts';
import { type Tensor, tf } from '../../compute/tf.ts';
import type { KeyValueCache, Module, Pass } from '../blueprint.ts';

/** Added to the scores that are masked. It is finite, so that no gradient meets an infinity. */
const MASKED = -1e9;

/** Each is [batch, heads, length, size]. */
export interface Memory {
  keys: Tensor;
  values: Tensor;
}

/** From [batch, length, heads × size] to [batch, heads, length, size]. */
export function byHead(x: Tensor, size: number): Tensor {
  return tf.transpose(tf.reshape(x, [x.shape[0], x.shape[1] as number, -1, size]), [0, 2, 1, 3]);
}

export function joinMemories(memories: readonly Memory[]): Memory {
  const [keys, values] = [memories.map((each) => each.keys), memories.map((each) => each.values)];
  return { keys: tf.concat(keys, 2), values: tf.concat(values, 2) };
}

/** Where there are fewer heads of keys than of queries, a group of queries is treated as one longer sequence. */
function groupedProduct(x: Tensor, memory: Tensor, isTransposed: boolean): Tensor {
  const [batch, heads, length, size] = x.shape as number[];
  const grouped = tf.reshape(x, [batch, memory.shape[1] as number, -1, size]);
  return tf.reshape(tf.matMul(grouped, memory, false, isTransposed), [batch, heads, length, -1]);
}

/**
 * Gives [batch, length, heads × size]. The memories count as one, end to end. They are multiplied one by one,
 * so that a cache is never copied. `drop` is applied to the attention weights.
 */
export function attend(
  queries: Tensor,
  memories: readonly Memory[],
  bias: Tensor | undefined,
  drop: Module,
  pass: Pass,
): Tensor {
  const products = memories.map(({ keys }) => groupedProduct(queries, keys, true));
  const scores = products.length === 1 ? products[0] : tf.concat(products, 3);
  const weights = drop(tf.softmax(bias ? tf.add(scores, bias) : scores), pass);
  const lengths = memories.map(({ keys }) => keys.shape[2] as number);
  const parts = lengths.length === 1 ? [weights] : tf.split(weights, lengths, 3);
  const mixed = parts
    .map((part, index) => groupedProduct(part, memories[index].values, false))
    .reduce((total, term) => tf.add(total, term));
  return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [queries.shape[0], queries.shape[2] as number, -1]);
}

export function recall(cache: KeyValueCache | undefined, name: string): Memory | undefined {
  const [keys, values] = [cache?.past[`${name}.keys`], cache?.past[`${name}.values`]];
  return keys && values && { keys, values };
}

export function keep(into: KeyValueCache['added'], name: string, { keys, values }: Memory): void {
  Object.assign(into, { [`${name}.keys`]: keys, [`${name}.values`]: values });
}

/** [batch or 1, length]: the place of each token in its text. */
export function positionsOf(length: number, cache?: KeyValueCache): Tensor {
  return cache?.positions ?? tf.tensor2d([range(length)], [1, length], 'int32');
}

/** The same for the keys, in their order: the cache's, `prefix` prompts, which count as the first token, and the new ones. */
export function keyPositionsOf(positions: Tensor, prefix: number, cache?: KeyValueCache): Tensor {
  const prompts = prefix ? [tf.zeros([positions.shape[0], prefix], 'int32')] : [];
  return tf.concat([...(cache?.pastPositions ? [cache.pastPositions] : []), ...prompts, positions], 1);
}

/** Hides later tokens, and a cache's padding. Without a cache padding comes last, where no real token sees it. */
export function causalBias(positions: Tensor, keyPositions: Tensor): Tensor {
  const [queries, keys] = [tf.expandDims(positions, 2), tf.expandDims(keyPositions, 1)];
  const isHidden = tf.logicalOr(tf.greater(keys, queries), tf.less(keys, tf.scalar(0, 'int32')));
  return tf.expandDims(tf.mul(tf.cast(isHidden, 'float32'), MASKED), 1);
}

/** The first `prefix` keys are prompts, which every query sees. */
export function paddingBias(paddingMask: Tensor | undefined, prefix = 0): Tensor | undefined {
  if (!paddingMask) return undefined;
  const hidden = tf.pad(tf.mul(tf.sub(1, paddingMask), MASKED), [
    [0, 0],
    [prefix, 0],
  ]);
  return tf.reshape(hidden, [paddingMask.shape[0], 1, 1, -1]);
}

/** Rotary positions (Su et al., 2021). The two halves of a head hold the two coordinates of each pair that is turned. */
export function rotation(positions: Tensor, frequencies: readonly number[]): (x: Tensor) => Tensor {
  const places = tf.reshape(tf.cast(positions, 'float32'), [positions.shape[0], 1, -1, 1]);
  const angles = tf.mul(places, [...frequencies]);
  const [cos, sin] = [tf.cos(angles), tf.sin(angles)];
  return (x) => {
    const [first, second] = tf.split(x, 2, 3);
    const turned = [
      tf.sub(tf.mul(first, cos), tf.mul(second, sin)),
      tf.add(tf.mul(second, cos), tf.mul(first, sin)),
    ];
    return tf.concat(turned, 3);
  };
}
