// Turns samples into the arrays that a model reads. Classes and tokens are matched to the model's by name.
import { UserError } from '../common/errors.ts';
import { sameValue } from '../common/identity.ts';
import { listed } from '../common/wording.ts';
import { ints, type NdArray, type NdArrays, sizeOf, takeRows, zeros } from '../compute/arrays.ts';
import { type Column, type Columns, describeColumn, END, inputsOf, PAD, START, UNKNOWN } from './columns.ts';
import { type Split, sampleOf } from './splits.ts';

/** By port; `targets`; and for text targets `previous`, which is what a decoder reads. */
export type Batch = NdArrays;

type Gather = (split: Split, name: string, samples: readonly number[]) => NdArray;

/** Every length is a compiled graph of its own, so text is padded to one of four lengths in each doubling. */
export function bucketLength(length: number): number {
  const step = Math.max(4, 2 ** (Math.ceil(Math.log2(length)) - 3));
  return Math.ceil(length / step) * step;
}

export function padRows(rows: readonly ArrayLike<number>[]): NdArray {
  const width = bucketLength(rows.reduce((longest, row) => Math.max(longest, row.length), 1));
  const padded = zeros([rows.length, width], 'int32');
  for (const [index, row] of rows.entries()) padded.values.set(row, index * width);
  return padded;
}

function gatherPixels(divisor: number): Gather {
  const table = Float32Array.from({ length: 256 }, (_, byte) => byte / divisor);
  return ({ arrays }, name, samples) => {
    const shape = arrays[name].shape.slice(1);
    const [bytes, width] = [arrays[name].values as Uint8Array, sizeOf(shape)];
    const values = new Float32Array(samples.length * width);
    for (let row = 0; row < samples.length; row++) {
      const [from, to] = [samples[row] * width, row * width];
      for (let at = 0; at < width; at++) values[to + at] = table[bytes[from + at]];
    }
    return { shape: [samples.length, ...shape], dtype: 'float32', values };
  };
}

const gatherRows: Gather = ({ arrays }, name, samples) => takeRows(arrays[name], samples);

function renumbering(names: readonly string[], known: readonly string[]): (number | undefined)[] {
  const numbers = new Map(known.map((name, id) => [name, id]));
  return names.map((name) => numbers.get(name));
}

function gatherClasses(names: readonly string[], known: readonly string[], asText: boolean): Gather {
  const numbers = renumbering(names, known);
  const unknown = names.filter((_, id) => numbers[id] === undefined);
  if (unknown.length > 0) {
    throw new UserError(
      `The data has classes that the model does not know: ${listed(unknown)}. The model's are: ${listed(known)}. ` +
        'Keep only those with `classes`, or build a model for the new ones with `from` and `reset`.',
    );
  }
  return ({ arrays }, name, samples) => {
    const ids = samples.map((sample) => numbers[arrays[name].values[sample]] as number);
    return asText ? padRows(ids.map((id) => [id, END])) : ints([ids.length], ids);
  };
}

function gatherFor(data: Column, model: Column | undefined, what: string): Gather {
  if (data.kind === 'classes' && model?.kind === 'classes')
    return gatherClasses(data.names, model.names, false);
  if (data.kind === 'classes' && model?.kind === 'text')
    return gatherClasses(data.names, model.vocabulary, true);
  if (data.kind === 'text' && model?.kind === 'text') {
    const numbers = renumbering(data.vocabulary, model.vocabulary);
    return (split, name, samples) =>
      padRows(
        samples.map((sample) => Array.from(sampleOf(split, name, sample), (id) => numbers[id] ?? UNKNOWN)),
      );
  }
  if (
    data.kind === 'ids' &&
    model?.kind === 'ids' &&
    data.size <= model.size &&
    sameValue(data.shape, model.shape)
  )
    return gatherRows;
  if (data.kind === 'values' && model?.kind === 'values' && sameValue(data.shape, model.shape)) {
    // Floats are used as they are, also by a model that was built on bytes.
    if (!data.divisor) return gatherRows;
    return gatherPixels(model.divisor ?? data.divisor);
  }
  throw new UserError(
    `The data's ${what} are ${describeColumn(data)}, but the model's are ${describeColumn(model)}.`,
  );
}

function shiftedRight(targets: NdArray): NdArray {
  const width = targets.shape[1];
  const values = (targets.values as Int32Array).map((token, at, all) => {
    if (at % width === 0) return START;
    return token === PAD ? PAD : all[at - 1];
  });
  return { ...targets, values };
}

export type Collate = (split: Split, samples: readonly number[], augment?: (batch: Batch) => Batch) => Batch;

/** Throws a UserError if the data does not fit the model. Targets are left out if the model has none. */
export function collator(data: Columns, model: Columns): Collate {
  const [only, ...others] = inputsOf(model);
  const gathers = inputsOf(data).map(([port, column]): [string, Gather] => {
    const counterpart = model.inputs[port] ?? (others.length === 0 ? only?.[1] : undefined);
    return [port, gatherFor(column, counterpart, 'inputs')];
  });
  if (gathers.length === 0 && only)
    throw new UserError(`The model reads ${describeColumn(only[1])}, but the data has no inputs.`);
  if (data.targets && model.targets)
    gathers.push(['targets', gatherFor(data.targets, model.targets, 'targets')]);
  return (split, samples, augment = (batch) => batch) => {
    const batch = Object.fromEntries(gathers.map(([name, gather]) => [name, gather(split, name, samples)]));
    return augment(
      batch.targets && model.targets?.kind === 'text'
        ? { ...batch, previous: shiftedRight(batch.targets) }
        : batch,
    );
  };
}

export function sampleCount(batch: Batch): number {
  return Object.values(batch)[0].shape[0];
}

/** The target tokens that are not padding. For other targets, the samples. */
export function tokenCount(batch: Batch): number {
  if (!batch.previous) return sampleCount(batch);
  return (batch.targets.values as Int32Array).reduce((count, token) => count + +(token !== PAD), 0);
}
