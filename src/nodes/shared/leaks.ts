// Refuses to score a model on samples that it was trained on, where two loadData nodes split one source differently,
// or where a plugin's data node passes on another node's samples.
// It reads only options and records, so it runs before anything is trained, and costs a cached run next to nothing.
import { deflateSync, inflateSync } from 'node:zlib';
import { sum } from '../../common/collections.ts';
import { counted, grouped } from '../../common/format.ts';
import { sameValue } from '../../common/identity.ts';
import { findLinks, type NodeLink } from '../../common/links.ts';
import { type Bitset, type DataFacts, type Membership, unlabelledName } from '../../data/columns.ts';
import { sharedCount } from '../../data/splits/membership.ts';
import { heldOutSplits } from '../../data/splits/selection.ts';
import type { PipelineNode, Plan } from '../../engine/node-type.ts';
import type { RecordedModel } from '../../engine/recorded.ts';
import type { StepRecord } from '../../engine/store/records.ts';
import type { Loading } from '../load-data/options.ts';
import type { TrainOptions } from '../train-epoch/options.ts';
import { dataRecord } from './upstream.ts';

/** What a plugin's data node records. By input, such as `data:train`: each sample's row in that input, or -1. */
export type Origins = Record<string, string>;

/** As deflated differences, in Base64. Rows mostly keep their order, so this takes a few bits for each. */
export function packRows(rows: readonly number[]): string {
  return deflateSync(Int32Array.from(rows, (row, at) => row - (rows[at - 1] ?? 0))).toString('base64');
}

export function unpackRows(packed: string): number[] {
  const differences = new Int32Array(Uint8Array.from(inflateSync(Buffer.from(packed, 'base64'))).buffer);
  let row = 0;
  return Array.from(differences, (difference) => (row += difference));
}

/** One split of a data node, or the rows of it that a plugin's node passed on. */
interface SplitRows {
  id: string;
  split: string;
  rows?: number[];
  record: StepRecord;
  facts: DataFacts & { origins?: Record<string, Origins> };
}

/** Rows of a loadData node, with how they were read. */
interface LoadedRows extends SplitRows {
  options: Loading;
  /** The name of the split whose files it was read from. */
  source: string;
  /** The digests of the files of its inputs, and of that of its targets. */
  files: string[];
  targetFile?: string;
  /** Which of the source's samples it has, if it is a holdout or what the holdouts left. */
  carving?: Membership;
  /** They are the source's rows that have no target. */
  isSetApart: boolean;
}

/** The data nodes of the pipeline, or of a past run. */
interface DataNodes {
  record(id: string): Promise<StepRecord | undefined>;
  /** The nodes that it names, by the paths of those options. */
  links(id: string): [option: string, id: string][];
}

function dataNodesOf(plan: Plan): DataNodes {
  return {
    record: (id) => dataRecord(plan, id),
    links: (id) =>
      findLinks(plan.node(id).options, 'node').map(({ link, path }) => [path.join('.'), link.id]),
  };
}

/** The split, and the parts of other splits that its samples were taken from. */
async function traceRows(nodes: DataNodes, id: string, split: string, rows?: number[]): Promise<SplitRows[]> {
  const record = await nodes.record(id);
  const facts = record?.facts as SplitRows['facts'] | undefined;
  if (!record || !facts || !Object.hasOwn(facts.splits, split)) return [];
  const parts: SplitRows[] = [{ id, split, rows, record, facts }];
  for (const [input, packed] of Object.entries(facts.origins?.[split] ?? {})) {
    const all = unpackRows(packed);
    const taken = (rows?.map((row) => all[row]) ?? all).filter((row) => row >= 0);
    for (const [option, source] of nodes.links(id)) {
      const start = `${option}:`;
      if (input.startsWith(start))
        parts.push(...(await traceRows(nodes, source, input.slice(start.length), taken)));
    }
  }
  return parts;
}

/** A split's row N is the Nth set bit of its bitset. This clears the bits of all other rows than `rows`. */
function keepRows(places: Bitset, rows: readonly number[]): Bitset {
  const [bits, kept] = [inflateSync(Buffer.from(places, 'base64')), new Set(rows)];
  for (let place = 0, row = 0; place < 8 * bits.length; place++) {
    const bit = 1 << (place & 7);
    if (bits[place >>> 3] & bit && !kept.has(row++)) bits[place >>> 3] ^= bit;
  }
  return deflateSync(bits).toString('base64');
}

function loadedRowsOf(part: SplitRows): LoadedRows {
  const { split, rows, record, facts } = part;
  const options = record.ingredients.options as Loading;
  const labelled = Object.keys(facts.splits).find(
    (name) => facts.splits[name].unlabelled && unlabelledName(name) === split,
  );
  const source = labelled ?? (heldOutSplits(options).includes(split) ? 'train' : split);
  const { [`${source}.targets`]: targetFile, ...others } = record.ingredients.files;
  const files = Object.keys(others)
    .filter((name) => name.startsWith(`${source}.`))
    .map((name) => others[name])
    .sort();
  const whole = source === 'train' && !labelled ? facts.carving : undefined;
  const carving = whole && rows ? { ...whole, rows: { [split]: keepRows(whole.rows[split], rows) } } : whole;
  return { ...part, options, source, files, targetFile, carving, isSetApart: !!labelled };
}

/** The nodes that its weights may come from: by name, or through a file. A freeze node passes on none. */
function parentsOf({ type, options, writers }: PipelineNode, plan: Plan): string[] {
  const { reset } = options as { reset?: string[] };
  if (type.type === 'buildModel' && reset?.includes('*')) return [];
  const named = findLinks(options, 'node').flatMap(({ link }) => link.ids ?? link.id);
  return [...named, ...writers].filter((id) => ['model', 'files'].includes(plan.node(id)?.type.offers));
}

type Learned = [stage: string, part: SplitRows];

/** What a past run's model was trained on. Its data nodes are not the pipeline's, whatever their names, unless they read the same. */
async function learnedInRun(
  plan: Plan,
  model: RecordedModel,
  tests: readonly SplitRows[],
): Promise<Learned[]> {
  const scored = tests.flatMap(({ record }) => Object.values(record.ingredients.files));
  const nodes: DataNodes = {
    links: (id) => Object.entries(model.data[id].links),
    async record(id) {
      const { key, files } = model.data[id];
      const record = key === undefined ? undefined : await plan.record(key);
      if (!record && files.some((digest) => scored.includes(digest)))
        plan.warn(
          `The run ${model.run} read files that are now scored. The result of its node ${id} is no longer in the store, so pipe cannot check that it did not train on the same samples.`,
        );
      return record;
    },
  };
  const found: Learned[] = [];
  for (const { stage, data, split } of model.learned) {
    for (const part of await traceRows(nodes, data, split)) {
      const same = tests.find(({ record }) => sameValue(record.ingredients, part.record.ingredients));
      found.push([stage, { ...part, id: same?.id ?? `the past ${part.id}` }]);
    }
  }
  return found;
}

/** Every split that the model, or one that it descends from, is trained on. */
async function trainingDataOf(plan: Plan, model: string, tests: readonly SplitRows[]): Promise<Learned[]> {
  const found: Learned[] = [];
  const lineage = new Set([model]);
  for (const id of lineage) {
    const node = plan.node(id);
    for (const parent of parentsOf(node, plan)) lineage.add(parent);
    if (node.recorded) found.push(...(await learnedInRun(plan, node.recorded, tests)));
    if (node.type.type !== 'trainEpoch') continue;
    const { data, split: usual = 'train' } = node.options as TrainOptions;
    for (const { data: link, split = usual } of data) {
      for (const part of await traceRows(dataNodesOf(plan), link.id, split)) found.push([id, part]);
    }
  }
  return found;
}

/** What a split was read from. Two splits have samples in common only if this is the same. */
function sourceOf({ options: { format, splitSeed }, files, source }: LoadedRows): unknown {
  if (files.length === 0) return [format, splitSeed, source];
  return [files, format.type === 'npz' && String(format.x).replaceAll('{split}', source)];
}

/** How the files were cut into samples. A row is the same sample in two splits only if this is the same. */
function samplingOf({ options: { format, target }, carving, facts }: LoadedRows): unknown {
  const { type, version, length, tokens } = format;
  if (type === 'text') return [length, length && (tokens as { type: string }).type === 'characters'];
  // What a plugin's options do is not known, so its samples are told by their number.
  if (typeof version === 'string') return [type, carving?.count];
  // Rows with no target are not numbered, and which those are depends on the target.
  return facts.splits.train?.unlabelled ? [target?.toLowerCase(), carving?.count] : type === 'videos';
}

function labellingOf({ options: { target, format }, targetFile }: LoadedRows): unknown {
  return [target?.toLowerCase(), format.classFrom, format.y, targetFile];
}

/** How many of the samples of `test` have a class that `train` has too. All, if their classes cannot be compared. */
function inSharedClasses(train: LoadedRows, test: LoadedRows): number {
  const [ours, theirs] = [train, test].map(({ facts, split }) => ({
    names: facts.targets?.kind === 'classes' ? facts.targets.names : [],
    ...facts.splits[split],
  }));
  if (!ours.classCounts || !theirs.classCounts || !sameValue(labellingOf(train), labellingOf(test)))
    return theirs.count;
  const learned = new Set(ours.names.filter((_, label) => ours.classCounts?.[label]));
  return sum(theirs.classCounts.filter((_, label) => learned.has(theirs.names[label])));
}

/** Release 0.1.0 drew holdouts in another way, and did not record which samples it took. */
function hasOldHoldout({ carving, options, source, isSetApart }: LoadedRows): boolean {
  return source === 'train' && !carving && !isSetApart && Object.keys(options.holdout ?? {}).length > 0;
}

function isSubset(part: LoadedRows): boolean {
  const { carving, options, split } = part;
  return hasOldHoldout(part) || !!(carving ?? options.limit?.[split] ?? options.perClass?.[split]);
}

/** In words, how much of `test` is in `train`. Nothing if none is. */
function overlapOf(train: LoadedRows, test: LoadedRows): string | undefined {
  // One node keeps its own splits apart, and whoever lists one whole file in two nodes does so on purpose.
  if (train.id === test.id || !(isSubset(train) || isSubset(test))) return undefined;
  // Rows with no target are not scored. A node with another target may score them, though.
  if (test.isSetApart || (train.isSetApart && sameValue(labellingOf(train), labellingOf(test))))
    return undefined;
  const [ours, theirs] = [train.carving, test.carving];
  const hasSameSamples = ours !== undefined && ours.digest === theirs?.digest;
  if (!hasSameSamples && !sameValue(sourceOf(train), sourceOf(test))) return undefined;
  const samples = `the ${counted(test.facts.splits[test.split].count, 'sample')} of ${test.id}'s ${test.split}`;

  if (ours && theirs && (hasSameSamples || sameValue(samplingOf(train), samplingOf(test)))) {
    const shared = sharedCount(ours.rows[train.split], theirs.rows[test.split]);
    return shared > 0 ? `${grouped(shared)} of ${samples} ${shared === 1 ? 'is' : 'are'} in` : undefined;
  }
  const formats = [train, test].map(({ options }) => options.format);
  // A plugin's options may choose a part of its files.
  if (formats.some(({ version }) => typeof version === 'string') && !sameValue(formats[0], formats[1]))
    return undefined;
  if (ours?.groups && theirs?.groups && train.options.groupBy === test.options.groupBy) {
    const shared = sharedCount(ours.groups[train.split], theirs.groups[test.split]);
    return shared > 0 ? `${samples} share ${counted(shared, 'group')} with` : undefined;
  }
  return inSharedClasses(train, test) > 0 ? `nothing keeps ${samples} out of` : undefined;
}

function adviceFor(train: LoadedRows, test: LoadedRows): string {
  if (hasOldHoldout(train))
    return 'An older pipe drew that holdout, and no node can draw it again. Train the model again';
  if (train.isSetApart) return 'Rows that lack one target may have the other. Give both the same `target`';
  if (train.carving && test.carving && !sameValue(samplingOf(train), samplingOf(test)))
    return 'They cut it into other samples. Give both the same `holdout`, `groupBy` and `splitSeed`';
  if (train.carving && test.carving && !sameValue(labellingOf(train), labellingOf(test)))
    return 'A holdout is drawn class by class, and their targets differ. Give both the same targets or the same `groupBy`, with the same `holdout` and `splitSeed`';
  return 'Give both the same `holdout`, as shares, and the same `splitSeed` and `groupBy`';
}

/** How many rows of one split both have. None if both use the whole split, since that is done on purpose. */
function sharedRows(train: SplitRows, test: SplitRows): number {
  if (!train.rows || !test.rows) return new Set(train.rows ?? test.rows).size;
  const learned = new Set(train.rows);
  return new Set(test.rows.filter((row) => learned.has(row))).size;
}

function describeLeak(stage: string, train: SplitRows, test: SplitRows): string | undefined {
  const trained = `${train.id}'s ${train.split}`;
  if (train.id === test.id && train.split === test.split) {
    const shared = sharedRows(train, test);
    if (shared === 0) return undefined;
    return `${stage} trains on ${counted(shared, 'sample')} of ${trained} that would be scored too. Pass each sample on to one side only.`;
  }
  // What a plugin made up by itself is not known.
  if (train.facts.origins || test.facts.origins) return undefined;
  const subsets = [loadedRowsOf(train), loadedRowsOf(test)] as const;
  const overlap = overlapOf(...subsets);
  return (
    overlap &&
    `${overlap} ${trained}, on which ${stage} trains. ` +
      `The two nodes read one source. ${adviceFor(...subsets)}, or keep the ${test.split} samples in files of their own.`
  );
}

/** A message, if the model has learned from samples of the split. A split called `train` is scored on purpose. */
export async function leakOf(
  plan: Plan,
  model: NodeLink,
  data: NodeLink,
  split: string,
): Promise<string | undefined> {
  const tests = split === 'train' ? [] : await traceRows(dataNodesOf(plan), data.id, split);
  if (tests.length === 0) return undefined;
  for (const [stage, train] of await trainingDataOf(plan, model.id, tests)) {
    const leak = tests.map((test) => describeLeak(stage, train, test)).find(Boolean);
    if (leak) return `This would score ${model.text} on what it learned from: ${leak}`;
  }
  return undefined;
}
