// Turns stored samples into the arrays that a model reads, prepared as the model's own columns say.
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import type { RandomKey } from '../../common/random.ts';
import {
  ARRAY_TYPES,
  ints,
  type NdArray,
  type NdArrays,
  type Shape,
  sameShape,
  sizeOf,
  zeros,
} from '../../tensors/arrays.ts';
import {
  type Column,
  type Columns,
  describeColumn,
  inputsOf,
  isByToken,
  type Port,
  paddingOf,
  type ValuesColumn,
} from '../columns.ts';
import { maskTransform } from '../modalities/masks.ts';
import type { Transform } from '../modalities/modality.ts';
import { canReshape, pictureTransform, pixelTransform } from '../modalities/pictures.ts';
import { rowTransform } from '../modalities/rows.ts';
import { soundTransform } from '../modalities/sounds.ts';
import type { Split } from '../splits/split.ts';
import { classNumbers, misfit, type Part, unknownClasses } from './parts.ts';
import { jointPart, textInputPart, textTargetPart } from './text-parts.ts';

/** By port; `targets`; and for text targets `previous`, which is what a decoder reads. */
export type Batch = NdArrays;

/** A data set's columns, and for a table the names of its stored cells. */
type DataColumns = Columns & Pick<Split, 'cells'>;

/** Takes each sample's stored arrays for one column. */
type CollateColumn = (stored: readonly NdArray[][]) => NdArray;

function filling(shape: Shape, fill: Transform, dtype: 'float32' | 'int32' = 'float32'): CollateColumn {
  const width = sizeOf(shape);
  const Row = ARRAY_TYPES[dtype] as Float32ArrayConstructor;
  return (stored) => {
    const batch = zeros([stored.length, ...shape], dtype);
    // Several times as fast as `rowOf`, which counts for small samples.
    const buffer = batch.values.buffer as ArrayBuffer;
    for (let row = 0; row < stored.length; row++)
      fill(stored[row], new Row(buffer, row * width * Row.BYTES_PER_ELEMENT, width));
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
  return isAlike ? (arrays, row) => fill(arrays[0].values, row) : undefined;
}

function gatherClasses(names: readonly string[], known: readonly string[]): CollateColumn {
  const numbers = classNumbers(names, known);
  return (stored) =>
    ints(
      [stored.length],
      stored.map((arrays) => numbers[arrays[0].values[0]]),
    );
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
  if (data.kind === 'classes' && model?.kind === 'classes') return gatherClasses(data.names, model.names);
  if (data.kind === 'masks' && model?.kind === 'masks')
    return filling(
      model.shape,
      maskTransform(data, classNumbers(data.names, model.names), model.shape),
      'int32',
    );
  if (data.kind === 'classes' && model?.kind === 'values') {
    // A few whole numbers were taken for classes, but this model predicts them as a quantity.
    const numbers = data.names.map(Number);
    if (!sameShape(model.shape, [1]) || numbers.some(Number.isNaN)) return undefined;
    return filling([1], ([{ values }], row) => row.fill(numbers[values[0]]));
  }
  if (data.kind === 'values' && model?.kind === 'classes' && sameShape(data.shape, [1]))
    return gatherNumberedClasses(model.names);
  if (data.kind === 'ids' && model?.kind === 'ids')
    return data.size <= model.size && sameShape(data.shape, model.shape)
      ? filling(model.shape, copy, 'int32')
      : undefined;
  if (data.kind !== 'values' || model?.kind !== 'values') return undefined;
  const fill = valuesTransform(data, model, cells);
  return fill && filling(model.shape, fill);
}

function plainPart(data: DataColumns, name: Port | 'targets', model: Column | undefined): Part {
  const column = (name === 'targets' ? data.targets : data.inputs[name]) as Column;
  const gather = gatherFor(column, model, data.cells);
  if (!gather) throw misfit(column, model, name === 'targets' ? name : 'inputs');
  return (stored) => ({ [name]: gather(stored.map((sample) => sample[name])) });
}

/** A table that is only scored keeps its text among its cells too, and gives a model whichever that reads. */
function inputsFor(data: DataColumns, model: Columns): [Port, Column][] {
  const { tokens } = data.inputs;
  const isEither = tokens?.kind === 'text' && data.cells?.includes([tokens.cell].flat()[0] as string);
  const wanted = inputsOf(data).filter(([port]) => model.inputs[port]);
  if (isEither && wanted.length > 0) return wanted;
  if (tokens && data.cells && model.inputs.tokens && !model.inputs.vector)
    throw new UserError(
      `The model reads only text, and the data is also ${describeColumn(data.inputs.vector)}. Name the columns of text under the format's \`text\`, which leaves the others out.`,
    );
  return inputsOf(data);
}

function partsOf(data: DataColumns, model: Columns): Part[] {
  const joint = jointPart(data, model);
  if (joint) return [joint];
  const [only, ...others] = inputsOf(model);
  const parts = inputsFor(data, model).map(([port, column]) => {
    const counterpart = model.inputs[port] ?? (others.length === 0 ? only?.[1] : undefined);
    const isText = column.kind === 'text' && counterpart?.kind === 'text';
    return isText ? textInputPart(column, counterpart) : plainPart(data, port, counterpart);
  });
  if (parts.length === 0 && only)
    throw new UserError(`The model reads ${describeColumn(only[1])}, but the data has no inputs.`);
  if (!data.targets || !model.targets) return parts;
  const { targets } = model;
  return [
    ...parts,
    targets.kind === 'text' ? textTargetPart(data.targets, targets) : plainPart(data, 'targets', targets),
  ];
}

/** `key` names the draws of a masked language model. */
export type Collate = (split: Split, samples: readonly number[], key?: RandomKey) => Batch;

/**
 * Throws a UserError if the data does not fit the model. Targets are left out if the model has none.
 * `truncated` gets the samples that lose tokens to the model's `maxLength`.
 */
export function collator(data: DataColumns, model: Columns, truncated?: Set<number>): Collate {
  const parts = partsOf(data, model);
  return (split, samples, key = []) => {
    const stored = split.read(samples);
    return Object.assign(
      {},
      ...parts.map((part) => part(stored, key, (row) => truncated?.add(samples[row]))),
    );
  };
}

/** Throws a UserError if a text, counted with its end, has more tokens than the model has positions. */
export function checkLength(length: number, maxLength = Number.POSITIVE_INFINITY): void {
  if (length <= maxLength) return;
  throw new UserError(
    `The data has a text of ${length} tokens, its end included, but the model's maxLength is ${maxLength}. Raise that, or shorten the text.`,
  );
}

export function sampleCount(batch: Batch): number {
  return Object.values(batch)[0].shape[0];
}

/** The target tokens that are scored. For other targets, the samples. */
export function tokenCount(batch: Batch, targets: Column | undefined): number {
  if (!isByToken(targets)) return sampleCount(batch);
  const padding = paddingOf(targets);
  const { values } = batch.targets;
  let count = 0;
  for (let at = 0; at < values.length; at++) if (values[at] !== padding) count++;
  return count;
}
