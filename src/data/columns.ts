// What a data set holds, without the data. A model keeps the same description of what it reads and predicts.
import * as z from 'zod';
import { unique } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { listed, shapeText } from '../common/format.ts';
import { sameValue } from '../common/identity.ts';

/** The first entries of every vocabulary. */
export const SPECIAL_TOKENS = ['<pad>', '<s>', '</s>', '<unk>'];
export const [PAD, START, END, UNKNOWN] = [0, 1, 2, 3];
/** Pads the texts of a tokenizer that has its own ids, where 0 is a token. In targets it marks what is not scored. */
export const NO_TOKEN = -1;

/** How a picture of any size is brought to the column's. `resize` is its shorter side before the middle is cut out. */
const picture = z.object({
  fit: z.enum(['crop', 'stretch']),
  resize: z.int().optional(),
  /** In pictures of more than 8 bits, these became 0 and 1. */
  levels: z.tuple([z.number(), z.number()]).optional(),
  /** Present if a pretrained model prepares pictures in its own way, and at its own size. */
  own: z
    .object({
      filter: z.enum(['bilinear', 'bicubic']),
      /** Where a crop starts if the margins cannot be equal. transformers rounds down, and torchvision to even. */
      rounding: z.enum(['down', 'even']),
    })
    .optional(),
});

/** A log-mel spectrogram, with `window` and `hop` in samples. It is standardised by `mean` and `std`. */
const sound = z.object({ rate: z.int(), window: z.int(), hop: z.int(), mean: z.number(), std: z.number() });

/** How a date such as 01/02/03 is written. */
export const dateOrder = z.enum(['dayFirst', 'monthFirst', 'yearFirst']);

/**
 * A number is standardised, and with `gaps` followed by 1 where it is missing. So is a date, counted in days, which
 * its place in the year, the month, the week and with `clock` the day then follow. A category is one-hot.
 */
const feature = z.union([
  z.object({
    name: z.string(),
    date: z.object({ order: dateOrder.optional(), clock: z.boolean() }),
    mean: z.number(),
    std: z.number(),
    gaps: z.boolean(),
  }),
  z.object({ name: z.string(), mean: z.number(), std: z.number(), gaps: z.boolean() }),
  z.object({ name: z.string(), categories: z.array(z.string()) }),
]);

/** The orders in which an array may have its Time, Height, Width and Channels. A model's own comes first of each length. */
export const AXES = ['HWC', 'CHW', 'THWC', 'TCHW', 'CTHW', 'THW'] as const;
export type Axes = (typeof AXES)[number];

/** Numbers. Bytes are divided by `divisor` on their way to the model. The other options say what they are made from. */
const values = z.object({
  kind: z.literal('values'),
  shape: z.array(z.int()),
  divisor: z.number().optional(),
  picture: picture.optional(),
  sound: sound.optional(),
  /** For pictures or sounds from a table that has several such columns: the one that is read. */
  cell: z.string().optional(),
  /** For arrays: the order of the axes in their file, where the user gave it. */
  axes: z.enum(AXES).optional(),
  table: z.array(feature).optional(),
  /** For a table: what stands for a missing value, where that is not the default. */
  missing: z.array(z.string()).optional(),
});
const classes = z.object({ kind: z.literal('classes'), names: z.array(z.string()) });
/** A class for each word of a text. */
const tags = z.object({ kind: z.literal('tags'), names: z.array(z.string()) });
/** A class for each pixel of [height, width]. `values` are those that stand for each class in the masks' files. */
const masks = z.object({
  kind: z.literal('masks'),
  names: z.array(z.string()),
  values: z.array(z.array(z.int())),
  shape: z.array(z.int()),
});
/** Token numbers that came ready-made, all of one length. None of them is special. */
const ids = z.object({ kind: z.literal('ids'), shape: z.array(z.int()), size: z.int() });
/** Tokens of any length, which end in END and are padded with PAD. Characters have an empty `separator`. */
export const textColumnSchema = z.object({
  kind: z.literal('text'),
  vocabulary: z.array(z.string()),
  separator: z.string(),
  /** For BPE, in the order in which they were learned. */
  merges: z.array(z.tuple([z.string(), z.string()])).optional(),
  /** The text of a Hugging Face `tokenizer.json`. */
  tokenizer: z.string().optional(),
  /** Present if the tokenizer's own ids and special tokens are used. `vocabulary` is then empty. */
  own: z
    .object({
      /** All ids are below this. */
      size: z.int(),
      /** The text of its `tokenizer_config.json`, with the special tokens and the chat template. */
      config: z.string(),
      /** Longer texts are truncated to this many tokens, the special ones included. */
      maxLength: z.int().optional(),
      /** For the targets of an encoder and a decoder: the token that the decoder reads first. */
      start: z.int().optional(),
    })
    .optional(),
  /** A sample has two texts. The model reads them as one sequence, or each on its own. */
  pair: z.enum(['joined', 'apart']).optional(),
  /** For the targets of a masked language model: the share of the tokens that it must fill in. */
  masked: z.number().optional(),
  /** The samples are blocks of running text, with no special tokens. Each holds this many tokens and the one after them. */
  block: z.int().optional(),
  /** If the text is a column of a table: its name, or for a pair their names. */
  cell: z.union([z.string(), z.tuple([z.string(), z.string()])]).optional(),
  /** That column was read as it stands, and so are new files. */
  verbatim: z.boolean().optional(),
});

export const columnSchema = z.discriminatedUnion('kind', [
  values,
  classes,
  tags,
  masks,
  ids,
  textColumnSchema,
]);

export type Column = z.output<typeof columnSchema>;
export type TextColumn = z.output<typeof textColumnSchema>;
/** The text column of a tokenizer that has its own ids. */
export type OwnColumn = TextColumn & Required<Pick<TextColumn, 'own' | 'tokenizer'>>;
export type ValuesColumn = z.output<typeof values>;
export type MaskColumn = z.output<typeof masks>;
export type Feature = z.output<typeof feature>;
export type DateOrder = z.output<typeof dateOrder>;

/** A sample has at most one input of each form, so the form is also the input's name. */
export type Port = 'vector' | 'frames' | 'image' | 'array' | 'tokens';

export interface Columns {
  inputs: Partial<Record<Port, Column>>;
  targets?: Column;
}

/** How many samples have each pair of lengths, shortest first. It is enough to count a split's batches. */
export type Lengths = [input: number, target: number, samples: number][];

export interface SplitFacts {
  count: number;
  hasTargets: boolean;
  /** How many rows of its files lack the target. Unless all do, those are the split that `unlabelledName` names. */
  unlabelled?: number;
  lengths?: Lengths;
  /** For classes: how many samples each has. */
  classCounts?: number[];
  /** For tags and masks: how many words or pixels each class has. Older records lack it. */
  targetCounts?: number[];
}

/** A set of indices: one bit for each, deflated, in Base64. */
export type Bitset = string;

/** Which samples a holdout put into which split. With it, two nodes' splits can be compared without reading them. */
export interface Membership {
  /** How many samples the files of `train` have. */
  count: number;
  /** The digest of those samples, in their order. */
  digest: string;
  /** For each split, the indices of its samples. */
  rows: Record<string, Bitset>;
  /** For each split, the indices of its groups, numbered in the order in which they first occur. */
  groups?: Record<string, Bitset>;
}

/** What one column of a table is used for. */
export interface ColumnRole {
  /** As the file spells it. */
  name: string;
  role:
    | 'target'
    | 'group'
    | 'number'
    | 'category'
    | 'date'
    | 'text'
    | 'picture'
    | 'sound'
    | 'video'
    | 'leftOut';
  /** Why it is left out. It follows the column's name in a sentence: `numbers the rows`. */
  reason?: string;
}

export function unlabelledName(split: string): string {
  return `${split}Unlabelled`;
}

export interface DataFacts extends Columns {
  splits: Record<string, SplitFacts>;
  /** For a table whose target is a quantity: where the training split's targets lie. */
  targetScale?: { mean: number; std: number };
  /** For a table: all of its columns, also those that are no feature. */
  cells?: string[];
  /** That of its text files, if they are not Unicode. */
  encoding?: string;
  /** Present if a table's numbers have decimal commas. */
  decimal?: ',';
  /** For a table: each of its columns, in the order of the file. */
  roles?: ColumnRole[];
  /** Present if there is a holdout. Records in the store have it under this name. */
  carving?: Membership;
}

export function portOf(column: Column): Port {
  if (column.kind !== 'values') return 'tokens';
  return (['vector', 'frames', 'image'] as const)[column.shape.length - 1] ?? 'array';
}

export function inputsOf({ inputs }: Columns): [Port, Column][] {
  return Object.entries(inputs) as [Port, Column][];
}

/** The shape of one sample, by input. An axis of any length is -1. */
export function shapesOf(columns: Columns): Record<string, readonly number[]> {
  return Object.fromEntries(
    inputsOf(columns).map(([port, column]) => [port, 'shape' in column ? column.shape : [-1]]),
  );
}

/** The input of [frames, height, width, channels], if there is one. */
export function videoOf({ inputs: { array } }: Columns): ValuesColumn | undefined {
  return array?.kind === 'values' && array.shape.length === 4 ? array : undefined;
}

export function vocabularySize(column: Column): number {
  if (column.kind === 'ids') return column.size;
  return column.kind === 'text' ? (column.own?.size ?? column.vocabulary.length) : 0;
}

export function hasOwnIds(column: Column | undefined): column is OwnColumn {
  return column?.kind === 'text' && column.own !== undefined;
}

/** For data of only texts: whether those are stored as inputs or as targets. */
export function loneText({ inputs, targets }: Columns): 'tokens' | 'targets' | undefined {
  const [only, ...others] = [...Object.values(inputs), ...(targets ? [targets] : [])];
  if (only?.kind !== 'text' || only.pair || others.length > 0) return undefined;
  return targets ? 'targets' : 'tokens';
}

/** How many tokens of a text stay, if the model truncates. */
export function truncatedLength({ inputs, targets }: Columns): number | undefined {
  return [inputs.tokens, targets].find(hasOwnIds)?.own.maxLength;
}

/** Whether such targets are scored token by token, and so have padding. A mask's pixels count as tokens, and its ignored ones as padding. */
export function isByToken(targets: Column | undefined): boolean {
  return targets?.kind === 'text' || targets?.kind === 'tags' || targets?.kind === 'masks';
}

/** What fills a batch of this column after the end of a text. */
export function paddingOf(column: Column | undefined): number {
  return column?.kind === 'text' && !column.own ? PAD : NO_TOKEN;
}

/** How many numbers a model gives for one such target, or for one token of it. */
export function outputCount(targets: Column): number {
  if ('names' in targets) return targets.names.length;
  return targets.kind === 'values' ? targets.shape[targets.shape.length - 1] : vocabularySize(targets);
}

/**
 * A model's number for each of the data's classes, if it has them all. They are matched by name, or else by name in
 * any letter case. Failing that, the classes 0 to n - 1 stand for the n labels of a model that has words for them.
 */
export function matchClasses(names: readonly string[], known: readonly string[]): number[] | undefined {
  const among = (wanted: readonly string[], given: readonly string[]): number[] | undefined => {
    const numbers = new Map(given.map((name, id) => [name, id]));
    const found = wanted.flatMap((name) => numbers.get(name) ?? []);
    return new Set(found).size === wanted.length ? found : undefined;
  };
  const lower = (some: readonly string[]): string[] => some.map((name) => name.toLowerCase());
  const isCaseless = unique(lower(known)).length === known.length;
  const isByPlace = names.length === known.length && known.every((name) => Number.isNaN(Number(name)));
  return (
    among(names, known) ??
    (isCaseless ? among(lower(names), lower(known)) : undefined) ??
    (isByPlace ? among(names, Object.keys(known)) : undefined)
  );
}

export function describeColumn(column: Column | undefined): string {
  if (!column) return 'nothing';
  if (column.kind === 'classes') return `the classes ${listed(column.names)}`;
  if (column.kind === 'tags') return `words with the tags ${listed(column.names)}`;
  if (column.kind === 'masks') return `masks with the classes ${listed(column.names)}`;
  if (column.kind === 'text') return column.pair ? 'pairs of texts' : 'text';
  if (column.kind === 'ids') return `token numbers below ${column.size}, of shape ${shapeText(column.shape)}`;
  if (column.table) return `a table of ${listed(column.table.map(({ name }) => name))}`;
  if (column.sound) return `spectrograms of shape ${shapeText(column.shape)}`;
  return `${column.divisor ? 'pixels' : 'numbers'} of shape ${shapeText(column.shape)}`;
}

/** Whether both are made from the same kind of thing, so that either's preparation serves for the other's samples. */
function sameSource(a: ValuesColumn, b: ValuesColumn): boolean {
  const names = ({ table }: ValuesColumn): string[] | undefined => table?.map(({ name }) => name);
  if (a.table || b.table) return sameValue(names(a), names(b));
  if (a.sound && b.sound) return sameValue(spectrogramOf(a), spectrogramOf(b));
  return !a.sound && !b.sound && a.divisor === b.divisor && sameValue(a.shape, b.shape);
}

export interface Spectrogram {
  rate: number;
  window: number;
  hop: number;
  mels: number;
}

export function spectrogramOf({ sound, shape }: ValuesColumn): Spectrogram | undefined {
  return sound && { rate: sound.rate, window: sound.window, hop: sound.hop, mels: shape[1] };
}

/** One column that covers both. A model that writes text takes a class as a text of one token. */
function mergeColumn(a: Column | undefined, b: Column | undefined): Column | undefined {
  if (!a || !b || sameValue(a, b)) return a ?? b;
  if (a.kind === 'classes' && b.kind === 'classes') return { ...a, names: unique([...a.names, ...b.names]) };
  if (a.kind === 'masks' && b.kind === 'masks' && b.names.every((name) => a.names.includes(name))) return a;
  if (a.kind === 'classes' && b.kind === 'text') return mergeColumn(b, a);
  // A tokenizer with its own ids can split any text.
  const own = [a, b].find(hasOwnIds);
  if (own && a.kind === 'text' && (b.kind === 'text' || b.kind === 'classes')) return own;
  if (a.kind === 'text' && (b.kind === 'text' || b.kind === 'classes')) {
    return { ...a, vocabulary: unique([...a.vocabulary, ...(b.kind === 'text' ? b.vocabulary : b.names)]) };
  }
  if (a.kind === 'ids' && b.kind === 'ids' && sameValue(a.shape, b.shape)) return a.size > b.size ? a : b;
  if (a.kind === 'values' && b.kind === 'values' && sameSource(a, b)) return a;
  throw new UserError(
    `One model cannot take both ${describeColumn(a)} and ${describeColumn(b)} in the same place.`,
  );
}

export function mergeColumns(all: readonly Columns[]): Columns {
  const merged: Columns = { inputs: {} };
  for (const columns of all) {
    for (const [port, column] of inputsOf(columns))
      merged.inputs[port] = mergeColumn(merged.inputs[port], column);
    merged.targets = mergeColumn(merged.targets, columns.targets);
  }
  return merged;
}

/** The column of a model that starts from another's weights, and so must go on reading what those learned. */
export function inheritColumn(wanted: Column | undefined, source: Column | undefined): Column | undefined {
  const isCovered = wanted?.kind === 'ids' && source?.kind === 'ids' && wanted.size <= source.size;
  if (isCovered) return { ...wanted, size: source.size };
  if (wanted?.kind === 'values' && source?.kind === 'values') {
    if (wanted.table || wanted.sound) return sameSource(wanted, source) ? source : wanted;
    // The source's weights learned from its own channels. A size is the data's to choose.
    if (!wanted.picture || !source.divisor || wanted.shape.length !== source.shape.length) return wanted;
    return { ...wanted, shape: [...wanted.shape.slice(0, -1), ...source.shape.slice(-1)] };
  }
  if (wanted?.kind !== 'text' || source?.kind !== 'text') return wanted;
  // Whether a sample has one text or two is the data's to say.
  return !wanted.pair === !source.pair ? source : { ...source, pair: wanted.pair, cell: wanted.cell };
}
