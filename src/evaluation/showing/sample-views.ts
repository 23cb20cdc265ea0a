// The samples of a batch in their users' terms: cells and their features, tokens, class names, and what can be drawn.
import { mapValues, mean, range } from '../../common/collections.ts';
import type { Batch } from '../../data/batching/collate.ts';
import {
  type Column,
  type Columns,
  hasOwnIds,
  NO_TOKEN,
  type Port,
  paddingOf,
  type TextColumn,
  UNKNOWN,
  type ValuesColumn,
} from '../../data/columns.ts';
import type { Cell } from '../../data/formats/reader.ts';
import { textFromArray } from '../../data/modalities/modality.ts';
import { widthOf } from '../../data/modalities/rows.ts';
import { storedTexts } from '../../data/modalities/texts.ts';
import type { Split } from '../../data/splits/split.ts';
import { ownTokenizer } from '../../data/text/own.ts';
import { type NdArray, rowOf, type Shape } from '../../tensors/arrays.ts';
import { extremes } from './picture-grid.ts';

export interface Numbers {
  kind: 'picture' | 'video' | 'sound' | 'array';
  shape: Shape;
  min: number;
  max: number;
  mean: number;
  /** The first few. */
  values: number[];
  /** For a sound: how long the recording is, and how much of it the model gets. */
  seconds?: { whole: number; read: number };
}

export interface Tokenized {
  kind: 'text';
  /** What the tokens were made from. */
  texts: string[];
  tokens: string[];
  ids: number[];
  /** How many of them are the token for what the vocabulary lacks. */
  unknown: number;
}

/** One input of a sample, or its target. */
export type ValueView =
  | Numbers
  | Tokenized
  | { kind: 'row'; cells: { column: string; cell: Cell; features: number[] }[] }
  /** A tag is null where nothing is scored. */
  | { kind: 'tags'; words: string[]; tags: (string | null)[] }
  /** Of a sample that may have been mixed with another, or of the pixels of a mask. */
  | { kind: 'class' | 'mask'; shares: Record<string, number> };

/** By the names in the batch: a port, `second`, `previous` or `targets`. */
export type SampleValues = Record<string, ValueView>;

const MOST_VALUES = 16;

/** As many digits as a float32 has. */
const rounded = (value: number): number => Number(value.toPrecision(7));

export function sampleOf(array: NdArray, row: number): NdArray {
  return { ...array, shape: array.shape.slice(1), values: rowOf(array, row) };
}

function numbersView(array: NdArray, column: Column | undefined, stored: readonly NdArray[] = []): Numbers {
  const { shape } = array;
  const { sound } = (column ?? {}) as Partial<ValuesColumn>;
  const isPictures = [1, 3].includes(shape.at(-1) as number);
  const kind = (isPictures && ({ 3: 'picture', 4: 'video' } as const)[shape.length]) || 'array';
  const [min, max] = extremes(array).map(rounded);
  const all = Array.from<number>(array.values);
  const view = { shape, min, max, mean: rounded(mean(all)), values: all.slice(0, MOST_VALUES).map(rounded) };
  if (!sound) return { kind, ...view };
  // A split that is not trained on stores the wave and its rate, and any other the spectrogram.
  const [{ shape: own }, rate] = stored;
  const whole = rate ? own[0] / rate.values[0] : (own[0] * sound.hop) / sound.rate;
  return { kind: 'sound', ...view, seconds: { whole, read: (shape[0] * sound.hop) / sound.rate } };
}

function tokenName(column: TextColumn, id: number): string {
  return hasOwnIds(column) ? ownTokenizer(column).decode([id], true) : column.vocabulary[id];
}

function textView({ values }: NdArray, column: TextColumn, stored?: readonly NdArray[]): Tokenized {
  const ids = Array.from<number>(values).filter((id) => id !== paddingOf(column));
  const unknown = hasOwnIds(column) ? ownTokenizer(column).special('unk') : UNKNOWN;
  // GPT-2's token for the unknown is also its end.
  const isEnd = hasOwnIds(column) && unknown === ownTokenizer(column).special('eos');
  const { text, second } = stored && stored.length > 1 ? storedTexts(stored) : { text: undefined };
  return {
    kind: 'text',
    texts: [text ?? [], second ?? []].flat(),
    tokens: ids.map((id) => tokenName(column, id)),
    ids,
    unknown: isEnd ? 0 : ids.filter((id) => id === unknown).length,
  };
}

function rowView({ values }: NdArray, { table = [] }: ValuesColumn, cells: Map<string, Cell>): ValueView {
  let end = 0;
  return {
    kind: 'row',
    cells: table.map((feature) => {
      end += widthOf(feature);
      const features = Array.from<number>(values.subarray(end - widthOf(feature), end)).map(rounded);
      return { column: feature.name, cell: cells.get(feature.name) ?? null, features };
    }),
  };
}

function classView({ dtype, shape, values }: NdArray, names: readonly string[]): ValueView {
  const shares = new Map<string, number>();
  for (const [at, value] of Array.from<number>(values).entries()) {
    const [name, share] =
      dtype === 'int32' ? [names[value] ?? 'ignored', 1 / values.length] : [names[at], value];
    if (share > 0) shares.set(name, (shares.get(name) ?? 0) + share);
  }
  return {
    kind: shape.length > 1 ? 'mask' : 'class',
    shares: mapValues(Object.fromEntries(shares), rounded),
  };
}

function columnOf(name: string, { inputs, targets }: Columns): Column | undefined {
  if (name === 'targets' || name === 'previous') return targets;
  return inputs[name === 'second' ? 'tokens' : (name as Port)];
}

/** Row `row` of a batch that was made for a model with these `columns`, from sample `index` of the split. */
export function sampleValues(
  batch: Batch,
  row: number,
  columns: Columns,
  split: Split,
  index: number,
): SampleValues {
  const [stored] = split.read([index]);
  const views: SampleValues = {};
  for (const [name, all] of Object.entries(batch).filter(([each]) => each !== 'segments')) {
    const [array, column] = [sampleOf(all, row), columnOf(name, columns)];
    if (column?.kind === 'text') {
      // A language model reads the text that is stored as its target, or as its input.
      const isFirst = Object.values(views).every(({ kind }) => kind !== 'text');
      const source = isFirst ? (stored.tokens ?? stored.targets) : undefined;
      const isAnswer = name === 'targets' && stored.tokens && split.targets?.kind === 'text';
      views[name] = textView(array, column, isAnswer ? stored.targets : source);
    } else if (column?.kind === 'tags') {
      const { tokens: words } = views.tokens as Tokenized;
      const tagAt = (at: number): string | null =>
        array.values[at] === NO_TOKEN ? null : column.names[array.values[at]];
      views[name] = { kind: 'tags', words, tags: range(words.length).map(tagAt) };
    } else if (column && 'names' in column) views[name] = classView(array, column.names);
    else if (column?.kind === 'values' && column.table) {
      const cells: Cell[] = JSON.parse(textFromArray(stored[name][0]));
      views[name] = rowView(array, column, new Map(split.cells?.map((each, at) => [each, cells[at]])));
    } else views[name] = numbersView(array, column, stored[name]);
  }
  return views;
}

/** Time from left to right, and the first feature, or the lowest band, at the bottom. */
function onItsSide({ shape: [length, height], values }: NdArray): NdArray {
  const turned = Float32Array.from(
    { length: values.length },
    (_, at) => values[(at % length) * height + height - 1 - Math.floor(at / length)],
  );
  return { shape: [1, height, length], dtype: 'float32', values: turned };
}

/** Floats that are no pixels are spread from black to white. */
function withinRange(array: NdArray, isPixels: boolean): NdArray {
  if (array.dtype !== 'float32' || isPixels) return array;
  const [least, most] = extremes(array);
  return {
    ...array,
    values: Float32Array.from(array.values, (value) => (value - least) / (most - least || 1)),
  };
}

/** One sample's array as [frames, height, width] with or without channels. Nothing if it makes no picture. */
export function drawingOf(array: NdArray, name: string, columns: Columns): NdArray | undefined {
  const [{ shape }, column] = [array, columnOf(name, columns)];
  if (!column || column.kind === 'ids' || shape.length < 2 || shape.length > 4) return undefined;
  if (shape.length > 2 && ![1, 3].includes(shape.at(-1) as number)) return undefined;
  const framed = { ...array, shape: shape.length === 4 ? shape : [1, ...shape] };
  return withinRange(name === 'frames' ? onItsSide(array) : framed, 'divisor' in column && !!column.divisor);
}
