// What a format is: something that goes through a split's files and yields samples, in the same order every time.
// Selecting, learning statistics and vocabularies, storing and batching are done for it.
import type { Random, RandomKey } from '../../common/random.ts';
import { createRegistry } from '../../common/registry.ts';
import type { NdArray, Shape } from '../../tensors/arrays.ts';
import type { Axes, Column, ColumnRole, DateOrder, Feature, Spectrogram } from '../columns.ts';

export interface SourceFile {
  path: string;
  /** As the user spells it, for messages. */
  name: string;
}

/** A file, a folder, or with `glob` some of a folder's files. `filesIn` lists them. */
export interface Source extends SourceFile {
  glob?: string;
}

export interface PictureSettings {
  size?: readonly [height: number, width: number];
  resize?: number;
  fit: 'crop' | 'stretch';
  channels?: 1 | 3;
  shrinkTo?: number;
  levels?: [black: number, white: number];
}

/** A mask's values are grey levels or indices, or colours as `colourValue` numbers them. */
export interface MaskSettings {
  /** The names of the values 0, 1, 2 and so on, or each name's values. Default: the values of the training masks. */
  classes?: string[] | Record<string, number[]>;
  /** Negative values are always ignored. */
  ignore?: number[] | 'others';
}

export type Tokens =
  | { type: 'characters' | 'words'; size?: number; minCount?: number }
  | { type: 'bpe'; size: number }
  | { type: 'huggingFace'; file: SourceFile }
  | { type: 'pretrained'; model: SourceFile };

/** A missing value is null. */
export type Cell = string | number | null;

/** What the rows of one file share. Names are in lower case. */
export interface Header {
  names: readonly string[];
  /** Columns whose kind the user gave. */
  kinds?: Readonly<Record<string, 'numeric' | 'categorical'>>;
  /** The user's own words for a missing value. */
  missing?: string[];
  /** How the user says that dates such as 01/02/2024 are written. */
  dates?: DateOrder;
  /** Columns that are stored, for other models, but give no feature. */
  unused?: readonly string[];
}

/** What a look at a table's first rows found, so that all of its splits are read alike. */
export interface Survey {
  /** In the order of the file. A feature's role is provisional until all of `train` has been read. */
  roles: ColumnRole[];
  /** The columns that hold numbers or dates, and not words. Names are in lower case. */
  measured: string[];
  /** Present if its numbers have decimal commas. */
  decimal?: ',';
  /** How the columns of sentences that it found are read. */
  texts?: { text: string | [string, string]; tokens: Tokens };
}

/** A text, or a pair of texts. */
export interface Texts {
  text: string;
  second?: string;
  /** For a text that came in words, each with a tag. Joined by spaces, they are `text`. */
  words?: string[];
}

/** A piece of running text, which holds `length` tokens and the one after them. */
export interface Block {
  length: number;
  /** For a tokenizer with its own ids, whose tokens a text that is cut anywhere would not give again. */
  ids?: number[];
}

/** In a plain array, floats are used as they are, bytes are pixels, and whole numbers are token numbers. */
export type Value =
  | (NdArray & { kind?: undefined; axes?: Axes })
  /** Bytes, or floats in which white is 1, of any [height, width, 1 or 3]. A video has several frames. */
  | {
      kind: 'picture';
      frames: NdArray[];
      settings: PictureSettings;
      framesKept?: number;
      /** The file's own height and width, at which a mask is predicted. */
      wholeSize?: Shape;
      /** Its column, in a table that has several such. */
      cell?: string;
    }
  /** A target: whole numbers of [height, width], which cover the sample's picture. */
  | { kind: 'mask'; pixels: NdArray; settings?: MaskSettings }
  /** One channel, from -1 to 1. */
  | {
      kind: 'sound';
      wave: Float32Array;
      rate: number;
      settings: Spectrogram & { seconds?: number };
      cell?: string;
    }
  | (Texts & {
      kind: 'text';
      tokens: Tokens;
      cell?: string | [string, string];
      verbatim?: boolean;
      block?: Block;
    })
  /** A target: one for each of the `words` of the sample's text. `names` are all the tags, if the file lists them. */
  | { kind: 'tags'; tags: string[]; names?: readonly string[] }
  | { kind: 'row'; header: Header; cells: readonly Cell[] };

export type Part = string | NodeJS.TypedArray;

export interface Sample {
  /** Where it comes from: a file, or a file and a line. */
  name: string;
  /** A function is called only for the samples that are kept, and for several at a time. Decode there. */
  inputs: Value[] | (() => Value[] | Promise<Value[]>);
  /** A string is a class, and so is a number if the training split has only a few, all whole. A function is called as for `inputs`. */
  target?: string | number | Value | (() => Promise<Value>);
  /** All the classes, in the order in which they are numbered, if the file lists them. */
  classes?: readonly string[];
  /**
   * What a holdout ranks it by. Default: its inputs. Give its content as the source has it, so that it need not be
   * decoded, and so that the format's options do not move it to another split.
   */
  identity?(): Iterable<Part> | Promise<Iterable<Part>>;
  /** Samples of one group stay on one side of a holdout. */
  group?: string;
  /** For a table: the row as it stands in the file, by the file's own names. */
  row?(): Record<string, unknown>;
}

export interface Reading {
  /** The loadData options of these names. */
  target?: string;
  groupBy?: string;
  /** The name of the split, if the files are one. */
  split?: string;
  /** The files are new ones for a model, which reads these columns and texts, or this `input`. Classes are not looked for. */
  forModel?: {
    columns: readonly string[];
    text?: string | [string, string];
    input?: Column;
    features?: readonly Feature[];
  };
  /** What the format's `survey` gave. */
  survey?: Survey;
  /** No split is trained on, so the samples are for models that were built on other data. */
  isForScoring?: boolean;
  /** The format's option of this name. */
  encoding?: string;
  /** @internal The training files' decimal mark, for a file that does not show its own. */
  usualDecimal?: ',';
  /** @internal Is told of an encoding that had to be guessed. */
  onGuess?(encoding: string): void;
  /** Folders that hold no data, wherever they lie. */
  skip?: readonly string[];
  /** The path of a scratch file for `key`. It is filled once, and lasts as long as the reading does. */
  scratch(key: string, fill: (path: string) => Promise<void>): Promise<string>;
  /** For a format that makes its samples up: the stream of this key. Each split and `splitSeed` has its own. */
  random(...key: RandomKey): Random;
  /** Tells the user, once. Of the messages on one `topic`, only the first is shown. */
  warn(message: string, topic?: string): void;
  /** @internal For a step: the build of ffmpeg that its key names, if any. */
  keyed?: { ffmpeg?: string };
}

/** What a format looks for in a folder. */
export interface FolderContents {
  extensions: readonly string[];
  /** The folders at the top of a split are its classes. */
  hasClassFolders?: boolean;
}

export interface Reader {
  /** The paths that a split may name. A bare path is the first of them. Default: just `inputs`. With none, a split is `{}`. */
  roles?: readonly string[];
  /** The loadData options that it heeds. The others are refused. */
  takes?: readonly ('target' | 'groupBy')[];
  /** @internal With this, a folder that is divided into splits keeps them. */
  folder?: FolderContents;
  /** @internal Whether reading these files may run ffmpeg. It must be quick. */
  mayNeedFfmpeg?(source: Source): boolean;
  /** @internal A version that only such files have in their key, so that raising it leaves the others' alone. It must be quick. */
  versionFor?(source: Source): number | undefined;
  /** For a table: called once before any `read`, with `train` or else with the first split. */
  survey?(sources: Record<string, Source>, reading: Reading): Promise<Survey>;
  /** Called a few times for each split. A UserError should name the file, the place and the cause. */
  read(sources: Record<string, Source>, reading: Reading): AsyncIterable<Sample> | Iterable<Sample>;
}

export const readers = createRegistry<Reader>('format');

export function rolesOf({ roles = ['inputs'] }: Reader): readonly string[] {
  return roles;
}

/** A sample whose target needs no more decoding. */
export interface DecodedSample extends Sample {
  target?: string | number | Value;
}

export async function withTarget(sample: Sample): Promise<DecodedSample> {
  const { target } = sample;
  return typeof target === 'function' ? { ...sample, target: await target() } : (sample as DecodedSample);
}

export async function inputsOfSample({ inputs }: Sample): Promise<Value[]> {
  return typeof inputs === 'function' ? inputs() : inputs;
}

/** A format as a pipeline writes it, before it is checked. */
export interface Format {
  type: string;
  [option: string]: unknown;
}

export function hasOption(format: string, option: string): boolean {
  return option in (readers.all().find(({ type }) => type === format)?.options ?? {});
}
