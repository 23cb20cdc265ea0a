// New files, read as a model's own training data was. Nothing is stored, and memory does not grow with their number.

import { randomUUID } from 'node:crypto';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { mapValues } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed, shapeText } from '../../common/format.ts';
import { randomStream } from '../../common/random.ts';
import type { Choice } from '../../common/registry.ts';
import { statIfPresent } from '../../common/walk.ts';
import { concatRows, type NdArray, type Shape, sameShape, zeros } from '../../tensors/arrays.ts';
import { type Batch, valuesTransform } from '../batching/collate.ts';
import { textBatch } from '../batching/texts.ts';
import {
  type Column,
  type Columns,
  describeColumn,
  inputsOf,
  type Port,
  type TextColumn,
  type ValuesColumn,
} from '../columns.ts';
import { readers } from '../formats/index.ts';
import {
  type Reading,
  rolesOf,
  type Sample,
  type SourceFile,
  type Texts,
  type Value,
} from '../formats/reader.ts';
import { inStep } from '../formats/text.ts';
import { checkFinite } from '../modalities/arrays.ts';
import { canReshape, pictureTransform, storedPicture } from '../modalities/pictures.ts';
import { cellTransform } from '../modalities/rows.ts';
import { soundTransform, storedWave } from '../modalities/sounds.ts';
import type { Message } from '../text/chat.ts';
import type { Conventions } from './conventions.ts';
import { decoded } from './decode.ts';
import { chooseFormat, type Trained } from './new-format.ts';
import { messagesIn } from './text-tables.ts';
import { openWorkspace, type Workspace } from './workspace.ts';

export interface UnlabelledOptions {
  batchSize?: number;
  /** From `readers.schema`. Default: the built-in format that suits the model and the file. */
  format?: Choice;
  conventions?: Conventions;
  warn?(message: string): void;
}

/** One after another or, for a model with several inputs, side by side, by the name of the input. */
export type Paths = readonly PathOrText[] | Readonly<Record<string, string>>;

type PathOrText = string | { text: string };

export interface NewText extends Texts {
  words?: string[];
  messages?: Message[];
}

export interface UnlabelledSample {
  /** A file, or a file and a line. */
  name: string;
  /** Its place among all the samples, from 0. */
  number: number;
  /** For a table: the whole row, as the file has it. */
  row?: Record<string, unknown>;
  text?: NewText;
  /** For a picture that gets a mask: its own height and width. */
  size?: Shape;
}

export interface UnlabelledBatch {
  /** By the model's ports. Prompts and a pretrained model's texts are left out: their tokens depend on the task. */
  batch: Batch;
  samples: UnlabelledSample[];
}

function describeValue(value: Value): string {
  return value.kind ? `a ${value.kind}` : `an array of shape ${shapeText(value.shape)}`;
}

function fillRow(value: Value, column: ValuesColumn, row: Float32Array, { warn }: Reading): boolean {
  if (value.kind === 'row' && column.table) {
    const onUnseen = (name: string): void =>
      warn(`The column "${name}" has values that the training data lacked. They are taken as missing.`);
    cellTransform(value.header.names, column, onUnseen)(value.cells, row);
  } else if (value.kind === 'sound' && column.sound) {
    soundTransform(undefined, column)(storedWave(value), row);
  } else if (value.kind === 'picture' && column.divisor && canReshape(column.shape, column.shape)) {
    pictureTransform({ ...column, picture: value.settings }, column)(storedPicture(value), row);
  } else {
    const divisor = !value.kind && value.dtype === 'uint8' ? 255 : undefined;
    const fill = !value.kind && valuesTransform({ kind: 'values', shape: [...value.shape], divisor }, column);
    if (!fill) return false;
    fill([value], row);
  }
  return true;
}

/** One sample, as a batch of one. */
function prepared(value: Value, column: Column, reading: Reading): NdArray {
  if (
    !value.kind &&
    column.kind === 'ids' &&
    value.dtype === 'int32' &&
    sameShape(value.shape, column.shape)
  ) {
    const stray = value.values.find((id: number) => id >= column.size);
    if (stray === undefined) return { ...value, shape: [1, ...value.shape] };
    throw new UserError(`It holds ${stray}, but the model reads ${describeColumn(column)}.`);
  }
  if (!value.kind) checkFinite(value, 'It');
  const row = column.kind === 'values' ? zeros([1, ...column.shape]) : undefined;
  if (row && fillRow(value, column as ValuesColumn, row.values as Float32Array, reading)) return row;
  throw new UserError(`It is ${describeValue(value)}, but the model reads ${describeColumn(column)}.`);
}

type Input = [port: Port, column: Column];

/** Some of a sample's inputs, from one file. */
interface Part {
  name: string;
  row?: Record<string, unknown>;
  arrays: Batch;
  size?: Shape;
  text?: NewText;
}

function partOf(sample: Sample, values: readonly Value[], inputs: readonly Input[], reading: Reading): Part {
  const part: Part = { name: sample.name, row: sample.row?.(), arrays: {} };
  // The format `text` gives its texts as targets.
  const given = values.length === 0 && typeof sample.target === 'object' ? [sample.target] : values;
  if (given.length === 0) throw new UserError('This format gives no inputs.');
  for (const value of given.slice(0, inputs.length)) {
    const [port, column] = inputs.find(([, each]) => suits(value, each)) ?? inputs[0];
    const messages = value.kind === 'row' && column.kind === 'text' && messagesIn(part.row);
    if (value.kind === 'text' && column.kind === 'text') {
      if (!column.own && (value.second !== undefined) !== !!column.pair)
        throw new UserError(
          `It is ${column.pair ? 'one text' : 'a pair of texts'}, but the model reads ${describeColumn(column)}.`,
        );
      part.text = value;
    } else if (messages) part.text = { text: '', messages };
    else part.arrays[port] = prepared(value, column, reading);
    if (value.kind === 'picture') part.size = value.wholeSize;
  }
  return part;
}

/** Which of several inputs a format's value is for. */
function suits(value: Value, column: Column): boolean {
  if (value.kind === 'text' || column.kind === 'text') return value.kind === column.kind;
  if (!('shape' in column)) return false;
  if (!value.kind) return value.shape.length === column.shape.length;
  if (value.kind === 'picture') return column.shape.length === (value.frames.length > 1 ? 4 : 3);
  return (value.kind === 'row' ? 'table' : 'sound') in column;
}

/** The columns that a model with a vocabulary of its own reads as text. */
function cellsRead(inputs: readonly Input[]): TextColumn['cell'] {
  return inputs.flatMap(([, column]) => (column.kind === 'text' && !column.own ? [column.cell] : []))[0];
}

function promptSample(text: string, number: number, inputs: readonly Input[]): Sample {
  const [[, column], ...others] = inputs;
  if (column.kind !== 'text' || others.length > 0) {
    const read = inputs.map(([, each]) => describeColumn(each)).join(' and ');
    throw new UserError(`A prompt is for a model that reads only text, and this one reads ${read}.`);
  }
  const tidy = column.verbatim || column.own ? text : text.normalize('NFC');
  return {
    name: `prompt ${number}`,
    inputs: [{ kind: 'text', text: tidy, tokens: { type: 'words' } }],
    row: () => ({ prompt: text }),
  };
}

async function* partsIn(
  paths: readonly PathOrText[],
  inputs: readonly Input[],
  format: Choice | undefined,
  workspace: Workspace,
  model: Trained,
): AsyncGenerator<Part> {
  const tables = inputs.flatMap(([, column]) => (column.kind === 'values' && column.table) || []);
  const reading: Reading = {
    ...workspace,
    forModel: {
      columns: tables.map(({ name }) => name),
      text: cellsRead(inputs),
      input: inputs[0][1],
      features: tables,
    },
    usualDecimal: model.conventions?.usualDecimal,
    random: randomStream,
  };

  const [, leading] = inputs.find(([, column]) => 'table' in column && column.table) ?? inputs[0];

  async function* all(): AsyncGenerator<{ sample: Sample }> {
    let prompts = 0;
    for (const path of paths) {
      if (typeof path !== 'string') {
        yield { sample: promptSample(path.text, ++prompts, inputs) };
        continue;
      }
      const file = { path, name: path };
      if (!statIfPresent(path)) throw new UserError(`There is no file ${path}.`);
      const reader = readers.create(format ?? (await chooseFormat(file, leading, reading, model)));
      for await (const sample of reader.read({ [rolesOf(reader)[0]]: file }, reading)) yield { sample };
    }
  }

  for await (const [{ sample }, values] of decoded(all(), 2 * availableParallelism())) {
    try {
      yield partOf(sample, values, inputs, reading);
    } catch (error) {
      throw error instanceof UserError ? new UserError(`${sample.name}: ${error.message}`) : error;
    }
  }
}

/** The files that are read side by side, each with the inputs that it gives. */
function sourcesOf(
  paths: Paths,
  inputs: readonly Input[],
  format?: Choice,
): [readonly PathOrText[], readonly Input[]][] {
  const ports = inputs.map(([port]) => port);
  if (Array.isArray(paths)) {
    // A table gives both its text and its features.
    if (inputs.length === 1 || format || cellsRead(inputs)) return [[paths, inputs]];
    const example = ports.map((port) => `${port}=PATH`).join(' ');
    throw new UserError(`The model has several inputs. Say which file is for which: ${example}`);
  }
  if (format && Object.keys(paths).length > 1)
    throw new UserError('A format reads all the inputs from one path. Give that path alone, or no format.');
  return Object.entries(paths).map(([name, path]) => {
    const input = inputs.find(([port]) => port === name);
    if (!input) throw new UserError(`The model has no input "${name}". It has: ${listed(ports)}.`);
    return [[path], [input]];
  });
}

/**
 * Reads files, folders or tables with the preparation that `model` was trained with, in the order given.
 * Throws a UserError, with the file and the row, for whatever the model cannot read.
 */
export async function* readUnlabelled(
  paths: Paths,
  model: Columns,
  { batchSize = 128, format, conventions, warn = () => undefined }: UnlabelledOptions = {},
): AsyncGenerator<UnlabelledBatch> {
  // A model without inputs continues texts.
  const inputs: Input[] =
    inputsOf(model).length > 0 ? inputsOf(model) : [['tokens', model.targets as Column]];
  const sources = sourcesOf(paths, inputs, format);
  const workspace = openWorkspace(() => join(tmpdir(), `pipe-${randomUUID()}`), warn);
  const streams = sources.map(([files, own]): [SourceFile, AsyncGenerator<Part>] => [
    { path: String(files[0]), name: String(files[0]) },
    partsIn(files, own, format, workspace, { ...model, conventions }),
  ]);

  let [waiting, done] = [[] as Part[], 0];
  function batchSoFar(): UnlabelledBatch {
    const parts = waiting;
    const batch = mapValues(parts[0].arrays, (_, port) =>
      concatRows(parts.map(({ arrays }) => arrays[port])),
    );
    const { tokens } = model.inputs;
    const texts = parts.flatMap(({ text }) => text ?? []);
    if (tokens?.kind === 'text' && !tokens.own && texts.length > 0)
      Object.assign(batch, textBatch(tokens, texts));
    waiting = [];
    return {
      batch,
      samples: parts.map(({ name, row, text, size }) => ({ name, row, text, size, number: done++ })),
    };
  }

  try {
    for await (const parts of inStep(streams)) {
      const whole = parts.reduce((all, part) => ({
        name: all.name,
        row: all.row ?? part.row,
        text: all.text ?? part.text,
        size: all.size ?? part.size,
        arrays: { ...all.arrays, ...part.arrays },
      }));
      if (waiting.push(whole) === batchSize) yield batchSoFar();
    }
    if (waiting.length > 0) yield batchSoFar();
  } finally {
    workspace.close();
  }
}
