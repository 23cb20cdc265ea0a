// From a reader's samples to stored splits. The files are read up to three times: to count and select,
// to learn a vocabulary, and to decode and store. Only a few numbers for each sample stay in memory.
import { filterEntries, mapValues, sum, unique } from '../../common/collections.ts';
import { UserError, withinAsync } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import { type NumberList, numberList } from '../../common/number-list.ts';
import { floats, ints, type NdArray } from '../../tensors/arrays.ts';
import { type Column, type DataFacts, portOf } from '../columns.ts';
import { type DecodedSample, type Sample, type Value, withTarget } from '../formats/reader.ts';
import { encoderFor } from '../modalities/index.ts';
import type { ColumnEncoder } from '../modalities/modality.ts';
import { emptyMoments, observe, scaleOf } from '../modalities/moments.ts';
import { fingerprint, overlapOf } from '../splits/duplicates.ts';
import { membershipOf } from '../splits/membership.ts';
import { pickSplits, type SplitRows } from '../splits/selection.ts';
import { countClasses, countLengths } from '../splits/split.ts';
import { type PutFile, type SplitWriter, splitWriter } from '../storage/write.ts';
import { decoded } from './decode.ts';
import { resolveClasses } from './scan.ts';
import { type SourceOptions, scanSources } from './sources.ts';

export interface SplitsOptions extends SourceOptions {
  /** How many samples are decoded at a time. */
  decoders: number;
  fileWriter(split: string): PutFile;
}

/** A split that is being written. */
interface OpenSplit extends SplitRows {
  name: string;
  writer: SplitWriter;
  labels: NumberList<Int32Array>;
  lengths: NumberList<Int32Array>;
  fingerprints: NumberList<Float64Array>;
  /** How many arrays each of a sample's values became. */
  widths: number[];
  /** For rows that were set apart: where each stands in its files. */
  places: number[];
  unlabelled?: number;
}

interface Chosen<Given = Sample> {
  sample: Given;
  row: number;
  split: OpenSplit;
}

interface Encoders {
  inputs: ColumnEncoder<Value>[];
  /** Absent if the targets are classes. */
  targets?: ColumnEncoder<Value>;
  firstName: string;
}

/** The samples of a source that belong to any of `splits`. */
async function* chosenFrom(
  { read }: SplitsOptions,
  source: string,
  splits: readonly OpenSplit[],
): AsyncGenerator<Chosen> {
  const cursors = splits.filter((split) => split.source === source).map((split) => ({ split, next: 0 }));
  let [row, left] = [0, sum(cursors.map(({ split }) => split.rows.length))];
  if (left === 0) return;
  for await (const sample of read(source)) {
    const cursor = cursors.find(({ split, next }) => split.rows[next] === row);
    if (cursor) {
      cursor.next++;
      yield { sample, row, split: cursor.split };
      if (--left === 0) return;
    }
    row++;
  }
  throw new UserError('The files of this split changed while they were read. Run again.');
}

async function visit(
  options: SplitsOptions,
  splits: readonly OpenSplit[],
  use: (chosen: Chosen<DecodedSample>, inputs: Value[]) => Promise<void> | void,
): Promise<void> {
  const total = sum(splits.map(({ rows }) => rows.length));
  let done = 0;
  async function visitSource(source: string): Promise<void> {
    for await (const [chosen, inputs] of decoded(chosenFrom(options, source, splits), options.decoders)) {
      // Most samples have nothing to wait for, and an `await` costs as much as storing a small one.
      const using = use(chosen, inputs);
      if (using) await using;
      const pause = options.progress(++done, total);
      if (pause) await pause;
    }
  }
  for (const source of options.sources) await withinAsync(['splits', source], visitSource(source));
}

/** Ten times as fast as `flat`. */
function joined(lists: readonly NdArray[][]): NdArray[] {
  return ([] as NdArray[]).concat(...lists);
}

function targetValue({ target }: DecodedSample): Value | undefined {
  return target === undefined || typeof target === 'object' ? target : floats([1], [Number(target)]);
}

async function warnOfOverlaps(options: SplitsOptions, splits: readonly OpenSplit[]): Promise<void> {
  async function nameAt(split: OpenSplit, place: number): Promise<string> {
    const only = { ...split, rows: [split.rows[place]] };
    for await (const { sample } of chosenFrom(options, split.source, [only])) return sample.name;
    return split.name;
  }
  for (const [index, second] of splits.entries()) {
    for (const first of splits.slice(0, index)) {
      const overlap = overlapOf(first.fingerprints.values(), second.fingerprints.values());
      if (!overlap) continue;
      const original = await nameAt(first, overlap.example[0]);
      const copy = await nameAt(second, overlap.example[1]);
      options.warn(
        `${overlap.count} of the ${counted(second.rows.length, 'sample')} of ${second.name} ${overlap.count === 1 ? 'is' : 'are'} in ${first.name} too, ` +
          `which flatters scores: ${copy === original ? `both read ${copy}` : `${copy} is the same as ${original}`}.`,
      );
    }
  }
}

async function finishAll(
  splits: readonly OpenSplit[],
  encoders: Encoders,
  classes: string[] | undefined,
): Promise<DataFacts> {
  const columns = encoders.inputs.map((encoder) => encoder.column());
  const ports = columns.map(portOf);
  if (unique(ports).length < ports.length) {
    throw new UserError(
      'Two inputs have the same form. Images are [samples, height, width, channels], and frames [samples, time, features].',
      ['splits'],
    );
  }
  const inputs = Object.fromEntries(ports.map((port, index) => [port, columns[index]]));
  const targets: Column | undefined = classes
    ? { kind: 'classes', names: classes }
    : encoders.targets?.column(columns);
  const cellsOf = encoders.inputs.find(({ cells }) => cells)?.cells;
  const facts: DataFacts = { inputs, targets, splits: {} };

  for (const { name, writer, widths, rows, places, unlabelled, ...lists } of splits) {
    const [labels, lengths] = [lists.labels.values(), lists.lengths.values()];
    const hasTargets = widths.length > ports.length;
    const fields = widths.map((width, index): [string, number] => [ports[index] ?? 'targets', width]);
    const index = Object.fromEntries(
      Object.entries({ labels, lengths, places }).filter(([, values]) => values.length > 0),
    );
    await writer.finish(
      { inputs, targets: hasTargets ? targets : undefined, fields, cells: cellsOf?.(name) },
      index,
    );
    facts.splits[name] = {
      count: rows.length,
      hasTargets,
      unlabelled,
      lengths: index.lengths && countLengths(lengths),
      classCounts: index.labels && classes && countClasses(labels, classes.length),
      targetCounts: encoders.targets?.counts?.(name),
    };
  }
  const roles = encoders.inputs.find((encoder) => encoder.roles)?.roles?.();
  return { ...facts, cells: cellsOf && unique(splits.flatMap(({ name }) => cellsOf(name))), roles };
}

export async function buildSplits(given: SplitsOptions): Promise<DataFacts> {
  const { selection, warn } = given;
  const scanned = await scanSources(given);
  const scans = mapValues(scanned, ({ scan }) => scan);
  const options = {
    ...given,
    sources: Object.keys(scanned),
    read: (source: string) => scanned[source].read(),
  };
  const { classes, sources } = resolveClasses(scans, selection, warn);
  const picks = pickSplits(sources, selection);
  const splits = Object.entries(picks).map(([name, rows]): OpenSplit => {
    const writer = splitWriter(options.fileWriter(name));
    const { places, unlabelled } = scanned[name] ?? {};
    return {
      ...rows,
      name,
      writer,
      places: places ? rows.rows.map((row) => places[row]) : [],
      unlabelled,
      labels: numberList(Int32Array),
      lengths: numberList(Int32Array),
      fingerprints: numberList(Float64Array),
      widths: [],
    };
  });
  const context = { hasTraining: 'train' in sources, warn };
  const forFitting = context.hasTraining ? splits.slice(0, 1) : splits;
  const labelled = classes
    ? undefined
    : Object.values(scans).find(({ firstLabelled }) => firstLabelled)?.first;
  const firstOnly = { ...splits[0], rows: splits[0].rows.slice(0, 1) };
  let encoders!: Encoders;
  await visit(options, [firstOnly], async ({ sample }, inputs) => {
    encoders = {
      inputs: inputs.map((value) => encoderFor(value, sample.name, context)),
      targets:
        labelled && encoderFor(targetValue(await withTarget(labelled)) as Value, labelled.name, context),
      firstName: sample.name,
    };
  });

  /** Each of a sample's values, with its encoder. */
  function paired(sample: DecodedSample, inputs: readonly Value[]): [Value, ColumnEncoder<Value>][] {
    if (inputs.length !== encoders.inputs.length)
      throw new UserError(
        `${sample.name} has ${counted(inputs.length, 'input')}, but ${encoders.firstName} has ${encoders.inputs.length}.`,
      );
    const target = encoders.targets && targetValue(sample);
    const all = inputs.map((value, index): [Value, ColumnEncoder<Value>] => [value, encoders.inputs[index]]);
    return target && encoders.targets ? [...all, [target, encoders.targets]] : all;
  }

  if ([...encoders.inputs, encoders.targets].some((encoder) => encoder?.fit)) {
    await visit(options, forFitting, ({ sample }, inputs) => {
      for (const [value, encoder] of paired(sample, inputs))
        if (value.kind === 'text' || value.kind === 'tags') encoder.fit?.(value);
    });
  }
  const quantities = emptyMoments();
  await visit(options, splits, ({ sample, row, split }, inputs) => {
    const origin = { name: sample.name, split: split.name, isForFitting: forFitting.includes(split) };
    const values = paired(sample, inputs);
    const stored: NdArray[][] = values.map(([value, encoder]) => encoder.encode(value, origin));
    const lengths = values.map(([{ kind }], index) => (kind === 'text' ? stored[index][0].shape[0] : 0));
    if (lengths.some(Boolean)) {
      split.lengths.push(sum(lengths.slice(0, inputs.length)));
      split.lengths.push(lengths[inputs.length] ?? 0);
    }
    // Copies are told by their inputs, or by their target if they have no inputs.
    if (splits.length > 1)
      split.fingerprints.push(
        fingerprint(joined(stored.slice(0, inputs.length || 1)).map(({ values }) => values)),
      );
    const [target] = stored[inputs.length] ?? [];
    if (origin.isForFitting && inputs[0]?.kind === 'row' && target?.dtype === 'float32')
      observe(quantities, target.values[0]);
    const label = sources[split.source].labels?.[row];
    if (label !== undefined) {
      split.labels.push(label);
      stored.push([ints([], [label])]);
    }
    split.widths = stored.map(({ length }) => length);
    return split.writer.add(joined(stored));
  });
  const facts = await finishAll(splits, encoders, classes);
  // What has no targets has no scores to flatter.
  const isScored = ({ source }: OpenSplit): boolean => !!scans[source].firstLabelled || !facts.targets;
  await warnOfOverlaps(options, splits.filter(isScored));
  const pool = sources.train?.pool;
  const fromTrain = filterEntries(picks, ({ source }) => source === 'train');
  const rowsBySplit = mapValues(fromTrain, ({ rows }) => rows);
  return {
    ...facts,
    targetScale: quantities.count > 0 ? scaleOf(quantities) : undefined,
    carving: pool && membershipOf(pool, rowsBySplit),
  };
}
