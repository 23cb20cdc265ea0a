// The samples of a stored split, as a plugin's node reads them and passes them on, and the record of where they came from.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { range, unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { isPlainObject } from '../../common/identity.ts';
import { valuesTransform } from '../../data/batching/collate.ts';
import { type Column, inputsOf, type TextColumn, type ValuesColumn } from '../../data/columns.ts';
import type { DecodedSample, Sample, Tokens, Value } from '../../data/formats/reader.ts';
import { maskFromStored } from '../../data/modalities/masks.ts';
import { textFromArray } from '../../data/modalities/modality.ts';
import { storedTexts } from '../../data/modalities/texts.ts';
import type { Split } from '../../data/splits/split.ts';
import { type NdArray, rowOf, sameShape, zeros } from '../../tensors/arrays.ts';
import { type Origins, packRows } from '../shared/leaks.ts';

export interface NewSample {
  /** For messages. Default: its place in its split. */
  name?: string;
  /** In an array, floats are used as they are, bytes are pixels, and whole numbers are token numbers. */
  inputs: Value[];
  /** A string is a class, and so is a number if the training split has only a few, all whole. */
  target?: DecodedSample['target'];
}

/** It marks both a sample and its inputs, so it survives `{...sample}` as well as `{inputs: sample.inputs}`. */
const ORIGIN = Symbol('origin');

interface Marked {
  [ORIGIN]?: { input: string; row: number };
}

function tokensOf({ tokenizer, merges, separator, vocabulary }: TextColumn, path: string): Tokens {
  if (!tokenizer)
    return { type: merges ? 'bpe' : separator ? 'words' : 'characters', size: vocabulary.length };
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, tokenizer);
  return { type: 'huggingFace', file: { path, name: 'its tokenizer' } };
}

type Decode = (stored: NdArray[]) => Value;

function rowDecoder({ table = [], missing }: ValuesColumn, stored: readonly string[]): Decode {
  const kinds = table
    .filter((each) => !('date' in each))
    .map((each) => [each.name, 'categories' in each ? 'categorical' : 'numeric'] as const);
  const orders = unique(table.flatMap((each) => ('date' in each && each.date.order) || []));
  const dates = orders.length === 1 ? orders[0] : undefined;
  const header = { names: table.map(({ name }) => name), kinds: Object.fromEntries(kinds), missing, dates };
  const places = header.names.map((name) => stored.indexOf(name));
  return ([json]) => {
    const cells = JSON.parse(textFromArray(json));
    return { kind: 'row', header, cells: places.map((place) => cells[place] ?? null) };
  };
}

function pictureOf(stored: NdArray, { shape, picture }: ValuesColumn): Value {
  const [count, ...frame] = stored.shape;
  const [height, width] = shape.slice(-3);
  const size = sameShape(frame.slice(0, 2), [height, width]) ? ([height, width] as const) : undefined;
  return {
    kind: 'picture',
    frames: range(count).map((at) => ({
      shape: frame,
      dtype: stored.dtype,
      values: rowOf(stored, at).slice(),
    })),
    settings: { fit: 'crop', ...picture, size },
    framesKept: shape.length === 4 ? shape[0] : undefined,
  };
}

/** Turns a stored value back into what a reader gave. It copies, since the worker keeps the split for later steps. */
function decoderOf(column: Column, split: Split, scratch: string, name: string): Decode {
  if (column.kind === 'text') {
    const tokens = tokensOf(column, join(scratch, `${encodeURIComponent(name)}.json`));
    const { cell, block: length, own } = column;
    return (stored) => {
      const block = length ? { length, ids: own && Array.from(stored[0].values) } : undefined;
      return { kind: 'text', ...storedTexts(stored), tokens, cell, block };
    };
  }
  if (column.kind === 'masks') return (stored) => maskFromStored(stored, column);
  if (column.kind === 'tags')
    return ([{ values }]) => ({ kind: 'tags', tags: Array.from(values, (tag: number) => column.names[tag]) });
  if (column.kind === 'values' && column.table) return rowDecoder(column, split.cells ?? []);
  if (column.kind === 'values' && column.picture) return ([stored]) => pictureOf(stored, column);
  if (column.kind !== 'values' || !column.sound)
    return ([array]) => ({ ...array, values: array.values.slice() });
  // The wave is not kept, so a sound goes on as its spectrogram.
  const fill = valuesTransform(column, column);
  return (stored) => {
    const spectrogram = zeros(column.shape, 'float32');
    fill?.(stored, spectrogram.values as Float32Array);
    return spectrogram;
  };
}

/** A sample's values are read when they are first used, so choosing among many samples costs little memory. */
export function samplesOf(split: Split, input: string, scratch: string): NewSample[] {
  const { targets, labels } = split;
  const ports = inputsOf(split);
  const decoders = ports.map(([port, column]) => decoderOf(column, split, scratch, input + port));
  const decodeTarget = targets && decoderOf(targets, split, scratch, input);
  return range(split.count).map((row) => {
    const mark: Marked = { [ORIGIN]: { input, row } };
    const own: Partial<NewSample> = {};
    const readInputs = (): Value[] => {
      const [stored] = split.read([row]);
      const values = ports.map(([port], index) => decoders[index](stored[port]));
      return Object.assign(values, mark);
    };
    const readTarget = (): NewSample['target'] =>
      targets?.kind === 'classes'
        ? targets.names[labels?.values[row] as number]
        : decodeTarget?.(split.read([row])[0].targets);
    return {
      ...mark,
      name: `sample ${row + 1} of ${input.replace(':', "'s ")}`,
      get inputs() {
        own.inputs ??= readInputs();
        return own.inputs;
      },
      set inputs(inputs) {
        own.inputs = inputs;
      },
      get target() {
        if (!('target' in own)) own.target = readTarget();
        return own.target;
      },
      set target(target) {
        own.target = target;
      },
    };
  });
}

function isValue(value: unknown): boolean {
  return (
    isPlainObject(value) &&
    ('kind' in value || (Array.isArray(value.shape) && ArrayBuffer.isView(value.values)))
  );
}

/** What a node gave as a split. It is gone through several times, and a generator can be read only once. */
export async function collectSamples(given: unknown, split: string, type: string): Promise<Sample[]> {
  if (
    typeof given !== 'object' ||
    !(Symbol.iterator in Object(given) || Symbol.asyncIterator in Object(given))
  )
    throw new UserError(
      `${type} gave no list of samples as its split ${split}. Give an array, or call a generator.`,
    );
  const samples: Sample[] = [];
  for await (const sample of given as AsyncIterable<NewSample & Marked>) {
    const { name = `sample ${samples.length + 1} of ${split}`, inputs, target } = sample ?? {};
    if (!Array.isArray(inputs) || !inputs.every(isValue))
      throw new UserError(
        `${type} gave ${name} without a list of arrays as its \`inputs\`, such as [floats([2], [0.5, 1])].`,
      );
    if (!['undefined', 'string', 'number'].includes(typeof target) && !isValue(target))
      throw new UserError(
        `${type} gave ${name} a \`target\` that is no class, number or array such as floats([2], [0.5, 1]).`,
      );
    samples.push(
      Object.assign({ name, inputs, target }, { [ORIGIN]: sample[ORIGIN] ?? (inputs as Marked)[ORIGIN] }),
    );
  }
  return samples;
}

export function originsOf(samples: readonly Sample[]): Origins {
  const marks = (samples as readonly Marked[]).map((sample) => sample[ORIGIN]);
  const origins: Origins = {};
  for (const input of new Set(marks.flatMap((mark) => mark?.input ?? [])))
    origins[input] = packRows(marks.map((mark) => (mark?.input === input ? mark.row : -1)));
  return origins;
}
