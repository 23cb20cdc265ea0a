// From a reader's samples to stored splits. The files are gone through up to three times: to count and select,
// to learn a vocabulary, and to decode and store. Only a few numbers for each sample stay in memory.
import { filterEntries, mapValues, sum, unique } from '../../common/collections.ts';
import { UserError, withinAsync } from '../../common/errors.ts';
import { counted } from '../../common/format.ts';
import { floats, ints, type NdArray } from '../../tensors/arrays.ts';
import { type Column, type DataFacts, portOf } from '../columns.ts';
import type { Sample, Value } from '../formats/reader.ts';
import { keeperFor } from '../modalities/index.ts';
import { type Keeper, type Keeping, noMoments, observe, scaleOf } from '../modalities/modality.ts';
import { fingerprint, overlapOf } from '../splits/duplicates.ts';
import { membershipOf } from '../splits/membership.ts';
import { hasHoldout, type Picked, pickSplits, type Selection } from '../splits/selection.ts';
import { countClasses, countLengths } from '../splits/split.ts';
import { type PutFile, type SplitWriter, splitWriter } from '../storage/write.ts';
import { type Survey, settleClasses, survey } from './scan.ts';
import { decoded } from './workspace.ts';

export interface SplitsOptions {
  /** The splits that are read from files, `train` first. */
  sources: readonly string[];
  read(source: string): AsyncIterable<Sample>;
  /** For messages. */
  filesOf(source: string): string;
  selection: Selection;
  /** How many samples are decoded at a time. */
  decoders: number;
  fileWriter(split: string): PutFile;
  warn(message: string): void;
  /** `total` is 0 while the samples are being counted. It may throw, to stop the work. */
  progress(done: number, total: number): Promise<void> | undefined;
}

interface Draft extends Picked {
  name: string;
  writer: SplitWriter;
  labels: number[];
  lengths: number[];
  prints: number[];
  /** How many arrays each of a sample's values became. */
  widths: number[];
}

interface Chosen {
  sample: Sample;
  row: number;
  draft: Draft;
}

interface Keepers {
  inputs: Keeper<Value>[];
  /** Nothing for classes. */
  targets?: Keeper<Value>;
  firstName: string;
}

/** The samples of a source that belong to any of `drafts`. */
async function* chosenFrom(
  { read }: SplitsOptions,
  source: string,
  drafts: readonly Draft[],
): AsyncGenerator<Chosen> {
  const cursors = drafts.filter((draft) => draft.source === source).map((draft) => ({ draft, next: 0 }));
  let [row, left] = [0, sum(cursors.map(({ draft }) => draft.rows.length))];
  if (left === 0) return;
  for await (const sample of read(source)) {
    const cursor = cursors.find(({ draft, next }) => draft.rows[next] === row);
    if (cursor) {
      cursor.next++;
      yield { sample, row, draft: cursor.draft };
      if (--left === 0) return;
    }
    row++;
  }
  throw new UserError('The files of this split changed while they were read. Run again.');
}

async function visit(
  building: SplitsOptions,
  drafts: readonly Draft[],
  use: (chosen: Chosen, inputs: Value[]) => Promise<void> | void,
): Promise<void> {
  const total = sum(drafts.map(({ rows }) => rows.length));
  let done = 0;
  async function visitSource(source: string): Promise<void> {
    for await (const [chosen, inputs] of decoded(chosenFrom(building, source, drafts), building.decoders)) {
      await use(chosen, inputs);
      await building.progress(++done, total);
    }
  }
  for (const source of building.sources) await withinAsync(['splits', source], visitSource(source));
}

function targetValue({ target }: Sample): Value | undefined {
  return target === undefined || typeof target === 'object' ? target : floats([1], [Number(target)]);
}

function keepersFrom(
  inputs: readonly Value[],
  name: string,
  labelled: Sample | undefined,
  keeping: Keeping,
): Keepers {
  return {
    inputs: inputs.map((value) => keeperFor(value, name, keeping)),
    targets: labelled && keeperFor(targetValue(labelled) as Value, labelled.name, keeping),
    firstName: name,
  };
}

async function warnOfOverlaps(building: SplitsOptions, drafts: readonly Draft[]): Promise<void> {
  async function nameAt(draft: Draft, place: number): Promise<string> {
    const only = { ...draft, rows: [draft.rows[place]] };
    for await (const { sample } of chosenFrom(building, draft.source, [only])) return sample.name;
    return draft.name;
  }
  for (const [index, second] of drafts.entries()) {
    for (const first of drafts.slice(0, index)) {
      const overlap = overlapOf(first.prints, second.prints);
      if (!overlap) continue;
      const [original, copy] = [
        await nameAt(first, overlap.example[0]),
        await nameAt(second, overlap.example[1]),
      ];
      building.warn(
        `${overlap.count} of the ${counted(second.rows.length, 'sample')} of ${second.name} ${overlap.count === 1 ? 'is' : 'are'} in ${first.name} too, ` +
          `which flatters scores: ${copy === original ? `both read ${copy}` : `${copy} is the same as ${original}`}.`,
      );
    }
  }
}

async function surveyAll({
  sources,
  read,
  filesOf,
  selection,
  progress,
}: SplitsOptions): Promise<Record<string, Survey>> {
  async function* watched(source: string): AsyncGenerator<Sample> {
    for await (const sample of read(source)) {
      await progress(0, 0);
      yield sample;
    }
  }
  const surveys: Record<string, Survey> = {};
  for (const source of sources) {
    const isCarved = source === 'train' && hasHoldout(selection);
    surveys[source] = await withinAsync(['splits', source], survey(watched(source), selection, isCarved));
    if (surveys[source].count === 0)
      throw new UserError(`The split ${source} has no samples: there are none in ${filesOf(source)}.`, [
        'splits',
        source,
      ]);
  }
  return surveys;
}

async function finishAll(
  drafts: readonly Draft[],
  keepers: Keepers,
  classes: string[] | undefined,
): Promise<DataFacts> {
  const columns = keepers.inputs.map((keeper) => keeper.column());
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
    : keepers.targets?.column();
  const cellsOf = keepers.inputs.find(({ cells }) => cells)?.cells;
  const facts: DataFacts = { inputs, targets, splits: {} };

  for (const { name, writer, labels, lengths, widths, rows } of drafts) {
    const hasTargets = widths.length > ports.length;
    const fields = widths.map((width, index): [string, number] => [ports[index] ?? 'targets', width]);
    const index = Object.fromEntries(
      Object.entries({ labels, lengths }).filter(([, values]) => values.length > 0),
    );
    await writer.finish(
      { inputs, targets: hasTargets ? targets : undefined, fields, cells: cellsOf?.(name) },
      index,
    );
    facts.splits[name] = {
      count: rows.length,
      hasTargets,
      lengths: index.lengths && countLengths(lengths),
      classCounts: index.labels && classes && countClasses(labels, classes.length),
    };
  }
  return { ...facts, cells: cellsOf && unique(drafts.flatMap(({ name }) => cellsOf(name))) };
}

export async function buildSplits(building: SplitsOptions): Promise<DataFacts> {
  const { selection, warn } = building;
  const surveys = await surveyAll(building);
  const { classes, sources } = settleClasses(surveys, selection, warn);
  const picks = pickSplits(sources, selection);
  const drafts = Object.values(
    mapValues(picks, (picked, name): Draft => {
      const writer = splitWriter(building.fileWriter(name));
      return { ...picked, name, writer, labels: [], lengths: [], prints: [], widths: [] };
    }),
  );
  const hasTraining = 'train' in sources;
  const teachers = hasTraining ? drafts.slice(0, 1) : drafts;
  const labelled = classes
    ? undefined
    : Object.values(surveys).find(({ firstLabelled }) => firstLabelled)?.first;
  const firstOnly = { ...drafts[0], rows: drafts[0].rows.slice(0, 1) };
  let keepers!: Keepers;
  await visit(building, [firstOnly], ({ sample }, inputs) => {
    keepers = keepersFrom(inputs, sample.name, labelled, { hasTraining, warn });
  });

  /** Each of a sample's values, with its keeper. */
  function paired(sample: Sample, inputs: readonly Value[]): [Value, Keeper<Value>][] {
    if (inputs.length !== keepers.inputs.length)
      throw new UserError(
        `${sample.name} has ${counted(inputs.length, 'input')}, but ${keepers.firstName} has ${keepers.inputs.length}.`,
      );
    const target = keepers.targets && targetValue(sample);
    const all = inputs.map((value, index): [Value, Keeper<Value>] => [value, keepers.inputs[index]]);
    return target && keepers.targets ? [...all, [target, keepers.targets]] : all;
  }

  if ([...keepers.inputs, keepers.targets].some((keeper) => keeper?.study)) {
    await visit(building, teachers, ({ sample }, inputs) => {
      for (const [value, keeper] of paired(sample, inputs)) if (value.kind === 'text') keeper.study?.(value);
    });
  }
  const quantities = noMoments();
  await visit(building, drafts, ({ sample, row, draft }, inputs) => {
    const origin = { name: sample.name, split: draft.name, teaches: teachers.includes(draft) };
    const values = paired(sample, inputs);
    const stored: NdArray[][] = values.map(([value, keeper]) => keeper.store(value, origin));
    const lengths = values.map(([{ kind }], index) => (kind === 'text' ? stored[index][0].shape[0] : 0));
    if (lengths.some(Boolean))
      draft.lengths.push(sum(lengths.slice(0, inputs.length)), lengths[inputs.length] ?? 0);
    const telling = stored.slice(0, inputs.length || 1).flat();
    if (drafts.length > 1) draft.prints.push(fingerprint(telling.map((array) => array.values)));
    const [target] = stored[inputs.length] ?? [];
    if (origin.teaches && inputs[0]?.kind === 'row' && target?.dtype === 'float32')
      observe(quantities, target.values[0]);
    const label = sources[draft.source].labels?.[row];
    if (label !== undefined) {
      draft.labels.push(label);
      stored.push([ints([], [label])]);
    }
    draft.widths = stored.map(({ length }) => length);
    return draft.writer.add(stored.flat());
  });
  const facts = await finishAll(drafts, keepers, classes);
  await warnOfOverlaps(building, drafts);
  const pool = sources.train?.pool;
  const carved = filterEntries(picks, ({ source }) => source === 'train');
  return {
    ...facts,
    targetScale: quantities.count > 0 ? scaleOf(quantities) : undefined,
    carving:
      pool &&
      membershipOf(
        pool,
        mapValues(carved, ({ rows }) => rows),
      ),
  };
}
