// A split as it is stored: one safetensors file, with an array for each input and one for the targets.
import { remember } from '../common/collections.ts';
import { type NdArray, type NdArrays, rowOf } from '../compute/arrays.ts';
import { decodeSafetensors, encodeSafetensors } from '../compute/safetensors.ts';
import type { Columns, Lengths } from './columns.ts';

export interface Split extends Columns {
  count: number;
  /** By port, and `targets`. Text is one long array, and `NAME.ends` says where each sample ends in it. */
  arrays: NdArrays;
}

export function encodeSplit({ arrays, ...description }: Split): Uint8Array {
  return encodeSafetensors(arrays, { split: JSON.stringify(description) });
}

export function decodeSplit(bytes: Uint8Array): Split {
  const { tensors, metadata } = decodeSafetensors(bytes);
  return { ...JSON.parse(metadata.split), arrays: tensors };
}

export function sampleOf({ arrays }: Split, name: string, index: number): NdArray['values'] {
  const ends = arrays[`${name}.ends`]?.values;
  return ends ? arrays[name].values.subarray(ends[index - 1] ?? 0, ends[index]) : rowOf(arrays[name], index);
}

export function hasText({ inputs, targets }: Columns): boolean {
  return inputs.tokens?.kind === 'text' || targets?.kind === 'text';
}

/** A sample's input and target lengths in tokens, the end token included. 0 for what is not text. */
export function lengthsOf({ arrays }: Split, index: number): [input: number, target: number] {
  const length = (ends?: NdArray): number => (ends ? ends.values[index] - (ends.values[index - 1] ?? 0) : 0);
  return [length(arrays['tokens.ends']), length(arrays['targets.ends'])];
}

export function countLengths(split: Split): Lengths {
  const counts = new Map<string, Lengths[number]>();
  for (let index = 0; index < split.count; index++) {
    const pair = lengthsOf(split, index);
    remember(counts, pair.join(), (): Lengths[number] => [...pair, 0])[2]++;
  }
  return [...counts.values()].sort((a, b) => a[0] - b[0] || a[1] - b[1]);
}

/** Every sample's class, numbered as the split's own targets are. */
export function labelsOf(split: Split): NdArray {
  return split.arrays.targets;
}
