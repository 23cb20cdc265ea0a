// Each kind of value (arrays, pictures, sounds, texts, rows) has an encoder and a transform. The encoder turns values
// into arrays to store, and learns their column: a vocabulary, a mean, a size. The transform turns stored arrays into
// a model's inputs. It applies the model's own column, so that a model sees any data as it saw its training data.
import type { NdArray } from '../../tensors/arrays.ts';
import type { Column, ColumnRole } from '../columns.ts';

export interface SampleInfo {
  /** The sample's name. */
  name: string;
  split: string;
  /** Whether the column is learned from it. That holds for training samples, or for all if there are none. */
  isForFitting: boolean;
}

export interface EncoderContext {
  /** Data with no training split serves models that were built on other data, and so is stored as it was read. */
  hasTraining: boolean;
  warn(message: string): void;
}

export interface ColumnEncoder<Input> {
  /** If present, it is called for every sample that the column is learned from, before any is encoded. */
  fit?(value: Input): void;
  encode(value: Input, origin: SampleInfo): NdArray[];
  /** Called once, after the last sample. That of the targets is given the inputs' columns. */
  column(inputs?: readonly Column[]): Column;
  /** For tags and masks, after `column`: how many of a split's words or pixels each class has. */
  counts?(split: string): number[] | undefined;
  /** For a table: the columns whose cells were stored for a split. */
  cells?(split: string): string[];
  /** For a table, after `column`: what became of each column that it was to learn from. */
  roles?(): ColumnRole[];
}

/** Writes one sample's numbers into its row of a batch, which holds zeros. */
export type Transform = (stored: readonly NdArray[], row: Float32Array) => void;

export function textToArray(text: string): NdArray {
  const values = Buffer.from(text);
  return { shape: [values.length], dtype: 'uint8', values };
}

export function textFromArray({ values }: NdArray): string {
  return Buffer.from(values.buffer, values.byteOffset, values.byteLength).toString();
}
