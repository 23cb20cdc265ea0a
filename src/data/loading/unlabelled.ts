// New files, read as a model's own training data was. Nothing is stored, and memory does not grow with their number.
import { randomUUID } from 'node:crypto';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { UserError } from '../../common/errors.ts';
import { shapeText } from '../../common/format.ts';
import { randomStream } from '../../common/random.ts';
import type { Choice } from '../../common/registry.ts';
import { statIfPresent } from '../../common/walk.ts';
import { concatRows, ints, type NdArray, sameShape, zeros } from '../../tensors/arrays.ts';
import { type Batch, padRows, valuesTransform } from '../batching/collate.ts';
import { type Column, type Columns, describeColumn, inputsOf, type ValuesColumn } from '../columns.ts';
import { arrayFormatOf } from '../formats/binary.ts';
import { namesIn, unpacked } from '../formats/files.ts';
import { readers } from '../formats/index.ts';
import { type Reading, rolesOf, type Sample, type SourceFile, type Value } from '../formats/reader.ts';
import { tableFormatOf } from '../formats/tables/index.ts';
import { checkFinite } from '../modalities/arrays.ts';
import { canReshape, pictureTransform, storedPicture } from '../modalities/pictures.ts';
import { cellTransform } from '../modalities/rows.ts';
import { soundTransform, storedWave } from '../modalities/sounds.ts';
import { tokenizerOf } from '../text/tokenizers.ts';
import { decoded } from './decode.ts';
import { openWorkspace } from './workspace.ts';

export interface UnlabelledOptions {
  batchSize?: number;
  /** From `readers.schema`. Default: the built-in format that suits the model and the file. */
  format?: Choice;
  warn?(message: string): void;
}

export interface UnlabelledBatch {
  /** By the model's ports, with a row for each of `samples`. */
  batch: Batch;
  /** A file, or a file and a line. For a table also the whole row, as the file has it. */
  samples: { name: string; row?: Record<string, unknown> }[];
}

async function formatFor(file: SourceFile, column: Column, reading: Reading): Promise<unknown> {
  if (column.kind === 'text')
    return column.cell ? { type: tableFormatOf(namesIn(file.path)), text: column.cell } : 'parallelText';
  const { table, sound, divisor, shape = [], picture, missing } = column as Partial<ValuesColumn>;
  if (table) return { type: tableFormatOf(namesIn(file.path)), missing };
  if (sound) return 'wav';
  const type = statIfPresent(file.path)?.isFile() && arrayFormatOf((await unpacked(file, reading)).path);
  if (type) return { type, inputs: column.kind === 'ids' ? 'ids' : divisor ? undefined : 'values' };
  if (!divisor || !canReshape(shape, shape))
    throw new UserError(
      `The model reads ${describeColumn(column)}, so ${file.name} must be an npy, npz or IDX file.`,
    );
  return {
    type: shape.length === 4 ? 'videos' : 'images',
    size: shape.slice(-3, -1),
    channels: shape.at(-1),
    ...picture,
  };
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

/** One sample, as a batch of one. Text is not padded yet. */
function prepared(value: Value, column: Column, reading: Reading): NdArray {
  if (value.kind === 'text' && column.kind === 'text') {
    const ids = tokenizerOf(column).encode(value.text);
    return ints([1, ids.length], ids);
  }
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

/**
 * Reads files, folders or tables with the preparation that `model` was trained with, in the order given.
 * Throws a UserError, with the file and the row, for whatever the model cannot read.
 */
export async function* readUnlabelled(
  paths: readonly string[],
  model: Columns,
  { batchSize = 128, format, warn = () => undefined }: UnlabelledOptions = {},
): AsyncGenerator<UnlabelledBatch> {
  const inputs = inputsOf(model);
  if (inputs.length !== 1) {
    throw new UserError(
      `Files can be read for a model with one input, and this one has ${inputs.map(([, column]) => describeColumn(column)).join(' and ') || 'none'}.`,
    );
  }
  const [[port, column]] = inputs;
  const workspace = openWorkspace(() => join(tmpdir(), `pipe-${randomUUID()}`), warn);
  const columns = column.kind === 'values' ? (column.table ?? []).map(({ name }) => name) : [];
  const reading: Reading = { ...workspace, forModel: { columns }, random: randomStream };

  async function* all(): AsyncGenerator<{ sample: Sample }> {
    for (const path of paths) {
      const file = { path, name: path };
      if (!statIfPresent(path)) throw new UserError(`There is no file ${path}.`);
      const reader = readers.create(format ?? readers.choose(await formatFor(file, column, reading)));
      for await (const sample of reader.read({ [rolesOf(reader)[0]]: file }, reading)) yield { sample };
    }
  }

  let [rows, samples]: [NdArray[], UnlabelledBatch['samples']] = [[], []];
  function batchSoFar(): UnlabelledBatch {
    const array = column.kind === 'text' ? padRows(rows.map(({ values }) => values)) : concatRows(rows);
    const made = { batch: { [port]: array }, samples };
    [rows, samples] = [[], []];
    return made;
  }

  try {
    for await (const [{ sample }, [value]] of decoded(all(), 2 * availableParallelism())) {
      try {
        if (!value) throw new UserError('This format gives no inputs.');
        rows.push(prepared(value, column, reading));
      } catch (error) {
        throw error instanceof UserError ? new UserError(`${sample.name}: ${error.message}`) : error;
      }
      if (samples.push({ name: sample.name, row: sample.row?.() }) === batchSize) yield batchSoFar();
    }
    if (samples.length > 0) yield batchSoFar();
  } finally {
    workspace.close();
  }
}
