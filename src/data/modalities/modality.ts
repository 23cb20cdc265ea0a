// Each kind of value (arrays, pictures, sounds, texts, rows) has a keeper, which stores it and learns its column,
// and a preparer, which turns what was stored into what a model reads. Whatever was learned is applied only then,
// from the model's own column, so a model sees any data as it saw its training data.
import type { NdArray } from '../../tensors/arrays.ts';
import type { Column } from '../columns.ts';

export interface Origin {
  /** The sample's name. */
  name: string;
  split: string;
  /** It is a training sample, or there are none. */
  teaches: boolean;
}

export interface Keeping {
  /** Without a training split, the data is there for other data's models, and is kept as it was read. */
  hasTraining: boolean;
  warn(message: string): void;
}

export interface Keeper<Kept> {
  /** If present, it is shown every sample that teaches before any is stored. */
  study?(value: Kept): void;
  store(value: Kept, origin: Origin): NdArray[];
  /** Called once, after the last sample. */
  column(): Column;
  /** For a table: the columns whose cells were stored for a split. */
  cells?(split: string): string[];
}

/** Writes one sample's numbers into its row of a batch, which holds zeros. */
export type Fill = (stored: readonly NdArray[], row: Float32Array) => void;

export function textToArray(text: string): NdArray {
  const values = Buffer.from(text);
  return { shape: [values.length], dtype: 'uint8', values };
}

export function textFromArray({ values }: NdArray): string {
  return Buffer.from(values.buffer, values.byteOffset, values.byteLength).toString();
}

export interface Moments {
  count: number;
  mean: number;
  /** The sum of squared distances from the mean. */
  spread: number;
}

export function noMoments(): Moments {
  return { count: 0, mean: 0, spread: 0 };
}

/** Welford's update, which stays exact for large numbers that differ little. */
export function observe(moments: Moments, value: number): void {
  const step = value - moments.mean;
  moments.mean += step / ++moments.count;
  moments.spread += step * (value - moments.mean);
}

/** As scikit-learn's StandardScaler: the population's deviation, or 1 where all values are the same. */
export function scaleOf({ count, mean, spread }: Moments): { mean: number; std: number } {
  return { mean, std: Math.sqrt(spread / count) || 1 };
}
