// Refuses to score a model on samples that it was trained on, where two loadData nodes carve one source differently.
// It reads only options and records, so it speaks before anything is trained, and costs a cached run next to nothing.
import { sum } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { counted, grouped } from '../../common/format.ts';
import { sameValue } from '../../common/identity.ts';
import { findLinks, type NodeLink } from '../../common/links.ts';
import type { DataFacts, Membership } from '../../data/columns.ts';
import { sharedCount } from '../../data/splits/membership.ts';
import type { PipelineNode, Plan } from '../../engine/node-type.ts';
import { type Loading, loadData } from '../load-data/index.ts';
import type { TrainOptions } from '../train-epoch/options.ts';

/** One split of a loadData node. */
interface Subset {
  id: string;
  split: string;
  options: Loading;
  facts: DataFacts;
  /** The name of the split whose files it was read from. */
  source: string;
  /** The digests of the files of its inputs, and of that of its targets. */
  files: string[];
  targetFile?: string;
  /** If it is a holdout, or what the holdouts left. */
  carving?: Membership;
}

async function subsetOf(plan: Plan, id: string, split: string): Promise<Subset | undefined> {
  if (plan.node(id).type.type !== loadData.type) return undefined;
  const { record } = await plan.result({ id });
  const facts = record?.facts as DataFacts | undefined;
  if (!record || !facts || !Object.hasOwn(facts.splits, split)) return undefined;
  const options = record.ingredients.options as Loading;
  const source = Object.hasOwn(options.holdout ?? {}, split) ? 'train' : split;
  const { [`${source}.targets`]: targetFile, ...others } = record.ingredients.files;
  const files = Object.keys(others)
    .filter((name) => name.startsWith(`${source}.`))
    .map((name) => others[name])
    .sort();
  const carving = source === 'train' ? facts.carving : undefined;
  return { id, split, options, facts, source, files, targetFile, carving };
}

/** The nodes that its weights may come from: by name, or through a file. A freeze node passes on none. */
function parentsOf({ type, options, writers }: PipelineNode, plan: Plan): string[] {
  const { reset } = options as { reset?: string[] };
  if (type.type === 'buildModel' && reset?.includes('*')) return [];
  const named = findLinks(options, 'node').flatMap(({ link }) => link.ids ?? link.id);
  return [...named, ...writers].filter((id) => ['model', 'files'].includes(plan.node(id)?.type.offers));
}

/** Every split that the model, or one that it descends from, is trained on. */
async function trainingOf(plan: Plan, model: string): Promise<[stage: string, subset: Subset][]> {
  const found: [string, Subset][] = [];
  const lineage = new Set([model]);
  for (const id of lineage) {
    const node = plan.node(id);
    for (const parent of parentsOf(node, plan)) lineage.add(parent);
    if (node.type.type !== 'trainEpoch') continue;
    const { data, split: usual = 'train' } = node.options as TrainOptions;
    for (const { data: link, split = usual } of data) {
      const subset = await subsetOf(plan, link.id, split);
      if (subset) found.push([id, subset]);
    }
  }
  return found;
}

/** What a split was read from. Two splits have samples in common only if this is the same. */
function originOf({ options: { format, splitSeed }, files, source }: Subset): unknown {
  if (files.length === 0) return [format, splitSeed, source];
  return [files, format.type === 'npz' && String(format.x).replaceAll('{split}', source)];
}

/** How the files were cut into samples. A row is the same sample in two splits only if this is the same. */
function cutOf({ options: { format }, carving }: Subset): unknown {
  const { type, version, length, tokens } = format;
  if (type === 'text') return [length, length && (tokens as { type: string }).type === 'characters'];
  // What a plugin's options do is not known, so its samples are told by their number.
  return typeof version === 'string' ? [type, carving?.count] : type === 'videos';
}

function labellingOf({ options: { target, format }, targetFile }: Subset): unknown {
  return [target?.toLowerCase(), format.classFrom, format.y, targetFile];
}

/** How many of the samples of `test` have a class that `train` has too. All, if their classes cannot be compared. */
function inSharedClasses(train: Subset, test: Subset): number {
  const [ours, theirs] = [train, test].map(({ facts, split }) => ({
    names: facts.targets?.kind === 'classes' ? facts.targets.names : [],
    ...facts.splits[split],
  }));
  if (!ours.classCounts || !theirs.classCounts || !sameValue(labellingOf(train), labellingOf(test)))
    return theirs.count;
  const learned = new Set(ours.names.filter((_, label) => ours.classCounts?.[label]));
  return sum(theirs.classCounts.filter((_, label) => learned.has(theirs.names[label])));
}

function isCarved({ carving, options, split }: Subset): boolean {
  return !!(carving ?? options.limit?.[split] ?? options.perClass?.[split]);
}

/** In words, how much of `test` is in `train`. Nothing if none is. */
function overlapOf(train: Subset, test: Subset): string | undefined {
  // One node keeps its own splits apart, and one file that is named whole in two places is meant.
  if (train.id === test.id || !(isCarved(train) || isCarved(test))) return undefined;
  const [ours, theirs] = [train.carving, test.carving];
  const hasSameSamples = ours !== undefined && ours.digest === theirs?.digest;
  if (!hasSameSamples && !sameValue(originOf(train), originOf(test))) return undefined;
  const samples = `the ${counted(test.facts.splits[test.split].count, 'sample')} of ${test.id}'s ${test.split}`;

  if (ours && theirs && (hasSameSamples || sameValue(cutOf(train), cutOf(test)))) {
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

function adviceFor(train: Subset, test: Subset): string {
  if (train.carving && test.carving && !sameValue(cutOf(train), cutOf(test)))
    return 'They cut it into other samples. Give both the same `holdout`, `groupBy` and `splitSeed`';
  if (train.carving && test.carving && !sameValue(labellingOf(train), labellingOf(test)))
    return 'A holdout is drawn class by class, and their targets differ. Give both the same targets or the same `groupBy`, with the same `holdout` and `splitSeed`';
  return 'Give both the same `holdout`, as shares, and the same `splitSeed` and `groupBy`';
}

/** Throws a UserError if the model has learned from samples of the split. A split called `train` is scored on purpose. */
export async function checkUnseen(plan: Plan, model: NodeLink, data: NodeLink, split: string): Promise<void> {
  const test = split === 'train' ? undefined : await subsetOf(plan, data.id, split);
  if (!test) return;
  for (const [stage, train] of await trainingOf(plan, model.id)) {
    const overlap = overlapOf(train, test);
    if (!overlap) continue;
    throw new UserError(
      `This would score ${model.text} on what it learned from: ${overlap} ${train.id}'s ${train.split}, on which ${stage} trains. ` +
        `The two nodes read one source. ${adviceFor(train, test)}, or keep the ${split} samples in files of their own.`,
      ['data'],
    );
  }
}
