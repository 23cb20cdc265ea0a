// Turns stored samples into the arrays that a model reads, prepared as the model's own columns say.
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import {
  ints,
  type NdArray,
  type NdArrays,
  rowOf,
  type Shape,
  sameShape,
  zeros,
} from '../../tensors/arrays.ts';
import {
  type Column,
  type Columns,
  describeColumn,
  END,
  inputsOf,
  PAD,
  START,
  type ValuesColumn,
} from '../columns.ts';
import type { Transform } from '../modalities/modality.ts';
import { canReshape, pictureTransform, pixelTransform } from '../modalities/pictures.ts';
import { rowTransform } from '../modalities/rows.ts';
import { soundTransform } from '../modalities/sounds.ts';
import { tokenReader } from '../modalities/texts.ts';
import type { Split } from '../splits/split.ts';

/** By port; `targets`; and for text targets `previous`, which is what a decoder reads. */
export type Batch = NdArrays;

/** A data set's columns, and for a table the names of its stored cells. */
type DataColumns = Columns & Pick<Split, 'cells'>;

/** Takes each sample's stored arrays for one column. */
type CollateColumn = (stored: readonly NdArray[][]) => NdArray;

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

function filling(shape: Shape, fill: Transform, dtype: 'float32' | 'int32' = 'float32'): CollateColumn {
  return (stored) => {
    const batch = zeros([stored.length, ...shape], dtype);
    for (const [row, arrays] of stored.entries()) fill(arrays, rowOf(batch, row) as Float32Array);
    return batch;
  };
}

const copy: Transform = ([{ values }], row) => row.set(values);

export function valuesTransform(
  data: ValuesColumn,
  model: ValuesColumn,
  cells: readonly string[] = [],
): Transform | undefined {
  if (data.table || model.table) return data.table && model.table && rowTransform(cells, model);
  if (data.sound || model.sound) return data.sound && model.sound && soundTransform(data, model);
  const isAlike = sameShape(data.shape, model.shape);
  // Floats are used as they are, also by a model that was built on bytes.
  if (!data.divisor) return isAlike ? copy : undefined;
  if ((data.picture || model.picture) && canReshape(data.shape, model.shape))
    return pictureTransform(data, model);
  const fill = pixelTransform(model.divisor ?? data.divisor);
  return isAlike ? ([{ values }], row) => fill(values, row) : undefined;
}

function unknownClasses(unknown: readonly string[], known: readonly string[]): UserError {
  return new UserError(
    `The data has classes that the model does not know: ${listed(unknown)}. The model's are: ${listed(known)}. ` +
      'Keep only those with `classes`, or build a model for the new ones with `from` and `reset`.',
  );
}

function gatherClasses(names: readonly string[], known: readonly string[], asText: boolean): CollateColumn {
  const numbers = new Map(known.map((name, id) => [name, id]));
  const unknown = names.filter((name) => !numbers.has(name));
  if (unknown.length > 0) throw unknownClasses(unknown, known);
  return (stored) => {
    const ids = stored.map(([{ values }]) => numbers.get(names[values[0]]) as number);
    return asText ? padRows(ids.map((id) => [id, END])) : ints([ids.length], ids);
  };
}

/** For targets that were loaded as a quantity, but whose numbers are the names of this model's classes. */
function gatherNumberedClasses(known: readonly string[]): CollateColumn | undefined {
  const numbers = new Map(known.map((name, id) => [Math.fround(Number(name)), id]));
  if (numbers.has(Number.NaN) || numbers.size < known.length) return undefined;
  return (stored) => {
    const found = stored.map(([{ values }]) => values[0]);
    const unknown = found.filter((value) => !numbers.has(value));
    if (unknown.length > 0) throw unknownClasses(unique(unknown).map(String), known);
    const ids = found.map((value) => numbers.get(value) as number);
    return ints([ids.length], ids);
  };
}

function gatherFor(
  data: Column,
  model: Column | undefined,
  cells?: readonly string[],
): CollateColumn | undefined {
  if (data.kind === 'classes' && model?.kind === 'classes')
    return gatherClasses(data.names, model.names, false);
  if (data.kind === 'classes' && model?.kind === 'text')
    return gatherClasses(data.names, model.vocabulary, true);
  if (data.kind === 'classes' && model?.kind === 'values') {
    // A few whole numbers were taken for classes, but this model predicts them as a quantity.
    const numbers = data.names.map(Number);
    if (!sameShape(model.shape, [1]) || numbers.some(Number.isNaN)) return undefined;
    return filling([1], ([{ values }], row) => row.fill(numbers[values[0]]));
  }
  if (data.kind === 'values' && model?.kind === 'classes' && sameShape(data.shape, [1]))
    return gatherNumberedClasses(model.names);
  if (data.kind === 'text' && model?.kind === 'text') {
    const read = tokenReader(data, model);
    return (stored) => padRows(stored.map(read));
  }
  if (data.kind === 'ids' && model?.kind === 'ids')
    return data.size <= model.size && sameShape(data.shape, model.shape)
      ? filling(model.shape, copy, 'int32')
      : undefined;
  if (data.kind !== 'values' || model?.kind !== 'values') return undefined;
  const fill = valuesTransform(data, model, cells);
  return fill && filling(model.shape, fill);
}

function shiftedRight(targets: NdArray): NdArray {
  const width = targets.shape[1];
  const values = (targets.values as Int32Array).map((token, at, all) => {
    if (at % width === 0) return START;
    return token === PAD ? PAD : all[at - 1];
  });
  return { ...targets, values };
}

export type Collate = (split: Split, samples: readonly number[]) => Batch;

/** Throws a UserError if the data does not fit the model. Targets are left out if the model has none. */
export function collator(data: DataColumns, model: Columns): Collate {
  function fitting(column: Column, counterpart: Column | undefined, what: string): CollateColumn {
    const gather = gatherFor(column, counterpart, data.cells);
    if (gather) return gather;
    throw new UserError(
      `The data's ${what} are ${describeColumn(column)}, but the model's are ${describeColumn(counterpart)}.`,
    );
  }

  const [only, ...others] = inputsOf(model);
  const gathers = inputsOf(data).map(([port, column]): [string, CollateColumn] => {
    const counterpart = model.inputs[port] ?? (others.length === 0 ? only?.[1] : undefined);
    return [port, fitting(column, counterpart, 'inputs')];
  });
  if (gathers.length === 0 && only)
    throw new UserError(`The model reads ${describeColumn(only[1])}, but the data has no inputs.`);
  if (data.targets && model.targets)
    gathers.push(['targets', fitting(data.targets, model.targets, 'targets')]);
  return (split, samples) => {
    const stored = split.read(samples);
    const batch = Object.fromEntries(
      gathers.map(([name, gather]) => [name, gather(stored.map((sample) => sample[name]))]),
    );
    if (batch.targets && model.targets?.kind === 'text') batch.previous = shiftedRight(batch.targets);
    return batch;
  };
}

/** Throws a UserError if a text, counted with its end, has more tokens than the model has positions. */
export function checkLength(length: number, maxLength = Number.POSITIVE_INFINITY): void {
  if (length <= maxLength) return;
  throw new UserError(
    `The data has a text of ${length} tokens, its end included, but the model's maxLength is ${maxLength}. Raise that, or shorten the text.`,
  );
}

export function checkTextsFit({ tokens, previous }: Batch, maxLength: number | undefined): void {
  for (const texts of [tokens, previous]) {
    if (!texts || !maxLength || texts.shape[1] <= maxLength) continue;
    for (let row = 0; row < texts.shape[0]; row++)
      checkLength(rowOf(texts, row).findLastIndex((token) => token !== PAD) + 1, maxLength);
  }
}

export function sampleCount(batch: Batch): number {
  return Object.values(batch)[0].shape[0];
}

/** The target tokens that are not padding. For other targets, the samples. */
export function tokenCount(batch: Batch): number {
  if (!batch.previous) return sampleCount(batch);
  return (batch.targets.values as Int32Array).reduce((count, token) => count + +(token !== PAD), 0);
}
