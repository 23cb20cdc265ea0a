// Turns stored samples into the arrays that a model reads, prepared as the model's own columns say.
import { unique } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed } from '../../common/format.ts';
import { sameValue } from '../../common/identity.ts';
import { type Random, type RandomKey, randomStream } from '../../common/random.ts';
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
  hasOwnIds,
  inputsOf,
  isByToken,
  matchClasses,
  PAD,
  type Port,
  paddingOf,
  type TextColumn,
  type ValuesColumn,
} from '../columns.ts';
import type { Texts } from '../formats/reader.ts';
import type { Transform } from '../modalities/modality.ts';
import { canReshape, pictureTransform, pixelTransform } from '../modalities/pictures.ts';
import { rowTransform } from '../modalities/rows.ts';
import { soundTransform } from '../modalities/sounds.ts';
import { storedTexts } from '../modalities/texts.ts';
import type { Split, StoredSample } from '../splits/split.ts';
import { tokenizerOf, wordsOf } from '../text/tokenizers.ts';
import {
  causalRows,
  completionRows,
  decoderRows,
  inputRows,
  maskedRows,
  padded,
  type TokenRows,
  taggedRows,
  targetRows,
} from './texts.ts';

export { bucketLength, padRows } from './texts.ts';

/** By port; `targets`; and for text targets `previous`, which is what a decoder reads. */
export type Batch = NdArrays;

/** A data set's columns, and for a table the names of its stored cells. */
type DataColumns = Columns & Pick<Split, 'cells'>;

/** Takes each sample's stored arrays for one column. */
type CollateColumn = (stored: readonly NdArray[][]) => NdArray;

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

function classNumbers(names: readonly string[], known: readonly string[]): number[] {
  const numbers = matchClasses(names, known);
  if (numbers) return numbers;
  const unknown = names.filter((name) => !known.includes(name));
  throw unknownClasses(unknown, known);
}

function gatherClasses(names: readonly string[], known: readonly string[]): CollateColumn {
  const numbers = classNumbers(names, known);
  return (stored) =>
    ints(
      [stored.length],
      stored.map(([{ values }]) => numbers[values[0]]),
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

function misfit(data: Column | undefined, model: Column | undefined, what: string): UserError {
  return new UserError(
    `The data's ${what} are ${describeColumn(data)}, but the model's are ${describeColumn(model)}.`,
  );
}

/** Gives one or more arrays of a batch. */
type Part = (stored: readonly StoredSample[], key: RandomKey) => Batch;

function plainPart(data: DataColumns, name: Port | 'targets', model: Column | undefined): Part {
  const column = (name === 'targets' ? data.targets : data.inputs[name]) as Column;
  const gather = gatherFor(column, model, data.cells);
  if (!gather) throw misfit(column, model, name === 'targets' ? name : 'inputs');
  return (stored) => ({ [name]: gather(stored.map((sample) => sample[name])) });
}

function textPart(
  column: TextColumn,
  rowsOf: (sample: StoredSample, random: () => Random) => TokenRows,
): Part {
  return (stored, key) =>
    padded(
      column,
      stored.map((sample, row) => rowsOf(sample, () => randomStream(...key, 'masked', row))),
    );
}

function inputPart(data: DataColumns, port: Port, model: Column | undefined): Part {
  const column = data.inputs[port];
  if (column?.kind !== 'text' || model?.kind !== 'text') return plainPart(data, port, model);
  if (column.pair ? !model.pair : model.pair === 'joined') throw misfit(column, model, 'inputs');
  if (!model.own && sameValue(column, model))
    return textPart(model, ({ tokens: [ids] }) => ({ rows: { tokens: ids.values } }));
  return textPart(model, ({ tokens }) => inputRows(model, storedTexts(tokens)));
}

/** A model that writes text takes a class as a text. */
function targetTexts({ targets }: Columns, model: TextColumn): (sample: StoredSample) => Texts {
  if (targets?.kind === 'text') return (sample) => storedTexts(sample.targets);
  if (targets?.kind !== 'classes') throw misfit(targets, model, 'targets');
  return (sample) => ({ text: targets.names[sample.targets[0].values[0]] });
}

function targetPart(data: DataColumns, model: Column): Part {
  if (model.kind !== 'text') return plainPart(data, 'targets', model);
  const textsOf = targetTexts(data, model);
  if (hasOwnIds(model)) return textPart(model, (sample) => targetRows(model, textsOf(sample)));
  if (data.targets?.kind === 'classes') {
    const [{ names }, { vocabulary }] = [data.targets, model as TextColumn];
    const numbers = names.map((name) => vocabulary.lastIndexOf(name));
    const unknown = names.filter((_, at) => numbers[at] < 0);
    if (unknown.length > 0) throw unknownClasses(unknown, vocabulary);
    return textPart(model, ({ targets }) => decoderRows([numbers[targets[0].values[0]], END]));
  }
  if (sameValue(data.targets, model)) return textPart(model, ({ targets }) => decoderRows(targets[0].values));
  return textPart(model, (sample) => decoderRows(tokenizerOf(model).encode(textsOf(sample).text)));
}

/** For data of only texts: whether those are stored as inputs or as targets. */
function loneText({ inputs, targets }: Columns): 'tokens' | 'targets' | undefined {
  const ports = Object.keys(inputs);
  if (ports.length === 0) return targets?.kind === 'text' ? 'targets' : undefined;
  return ports.length === 1 && inputs.tokens?.kind === 'text' && !targets ? 'tokens' : undefined;
}

/** For a pretrained model whose inputs and targets are made together, from the same tokens. */
function jointPart(data: DataColumns, { inputs, targets }: Columns): Part | undefined {
  const [given, lone] = [data.inputs.tokens, loneText(data)];
  if (!targets && lone === 'targets' && hasOwnIds(inputs.tokens)) {
    const column = inputs.tokens;
    return textPart(column, (sample) => inputRows(column, storedTexts(sample.targets)));
  }
  if (data.targets?.kind === 'tags' && targets?.kind === 'tags' && hasOwnIds(inputs.tokens)) {
    const [column, numbers] = [inputs.tokens, classNumbers(data.targets.names, targets.names)];
    return textPart(column, (sample) => {
      const { text, words = wordsOf(text) } = storedTexts(sample.tokens);
      return taggedRows(
        column,
        words,
        Array.from(sample.targets[0].values, (tag: number) => numbers[tag]),
      );
    });
  }
  if (!hasOwnIds(targets)) return undefined;
  const { masked } = targets;
  if (masked !== undefined) {
    const column = hasOwnIds(inputs.tokens) ? inputs.tokens : targets;
    const source = given?.kind === 'text' ? 'tokens' : lone;
    if (!source) throw misfit(Object.values(data.inputs)[0], column, 'inputs');
    return textPart(column, (sample, random) =>
      maskedRows(column, masked, storedTexts(sample[source]), random()),
    );
  }
  if (Object.keys(inputs).length > 0) return undefined;
  if (Object.keys(data.inputs).length > +(given?.kind === 'text' && !given.pair))
    throw misfit(Object.values(data.inputs)[0], targets, 'inputs');
  if (lone) return textPart(targets, (sample) => causalRows(targets, storedTexts(sample[lone])));
  const textsOf = targetTexts(data, targets);
  if (!given) throw misfit(data.targets, targets, 'targets');
  return textPart(targets, (sample) => completionRows(targets, storedTexts(sample.tokens), textsOf(sample)));
}

function partsOf(data: DataColumns, model: Columns): Part[] {
  const joint = jointPart(data, model);
  if (joint) return [joint];
  const [only, ...others] = inputsOf(model);
  const parts = inputsOf(data).map(([port]) =>
    inputPart(data, port, model.inputs[port] ?? (others.length === 0 ? only?.[1] : undefined)),
  );
  if (parts.length === 0 && only)
    throw new UserError(`The model reads ${describeColumn(only[1])}, but the data has no inputs.`);
  return data.targets && model.targets ? [...parts, targetPart(data, model.targets)] : parts;
}

/** `key` names the draws of a masked language model. */
export type Collate = (split: Split, samples: readonly number[], key?: RandomKey) => Batch;

/** Throws a UserError if the data does not fit the model. Targets are left out if the model has none. */
export function collator(data: DataColumns, model: Columns): Collate {
  const parts = partsOf(data, model);
  return (split, samples, key = []) => {
    const stored = split.read(samples);
    return Object.assign({}, ...parts.map((part) => part(stored, key)));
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

/** The target tokens that are scored. For other targets, the samples. */
export function tokenCount(batch: Batch, targets: Column | undefined): number {
  if (!isByToken(targets)) return sampleCount(batch);
  const padding = paddingOf(targets);
  return (batch.targets.values as Int32Array).reduce((count, token) => count + +(token !== padding), 0);
}
