// Shows samples as a model will get them. It runs the data nodes that are stale, and trains nothing.
import { mapValues, unique } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { itemsOf } from '../common/graph.ts';
import type { NodeLink } from '../common/links.ts';
import type { Columns, DataFacts } from '../data/columns.ts';
import type { Split } from '../data/splits/split.ts';
import { isDone, neededBy, type Pipeline, type PipelineNode, type Step } from '../engine/node-type.ts';
import { LostBlob } from '../engine/store/blobs.ts';
import type { Store } from '../engine/store/store.ts';
import { drawingOf, type SampleValues, sampleOf, sampleValues } from '../evaluation/showing/sample-views.ts';
import { storedSplit } from '../nodes/load-data/splits.ts';
import { splitNamed } from '../nodes/shared/upstream.ts';
import type { TrainOptions } from '../nodes/train-epoch/options.ts';
import { type Stage, stageOf } from '../nodes/train-epoch/stage.ts';
import type { NdArray } from '../tensors/arrays.ts';
import { recipeOf } from '../training/batches.ts';
import { columnsOf } from '../training/objectives/task.ts';
import { type Previewed, previewOfSplit, previewOfTraining } from '../training/preview.ts';
import { type RunFlags, runWith } from './run.ts';

export interface PeekFlags extends RunFlags {
  split?: string;
  count: number;
}

export interface PeekedSample {
  /** Its place in the split, from 0. */
  index: number;
  view?: number;
  truncated: boolean;
  values: SampleValues;
  /** By what they show, such as `image` or `image before augment`. */
  drawings: Record<string, NdArray>;
}

/** One data node's part. */
export interface Peeked {
  data: string;
  facts: DataFacts;
  /** What the samples were prepared for: the model's columns, or else the data's own. */
  columns: Columns;
  split: string;
  /** They are the first that training takes. */
  isTraining: boolean;
  augment: string[];
  samples: PeekedSample[];
}

export const isPeekable = ({ type }: PipelineNode): boolean =>
  type.offers === 'data' || type.type === 'trainEpoch';

/** All the data, and the models that are read from files, since those may have to be downloaded. */
function preparing(pipeline: Pipeline, node: PipelineNode): Pipeline {
  const { graph } = pipeline;
  const needs = (id: string): PipelineNode[] => [...neededBy(graph, [id])].map((each) => graph.node(each));
  const isRead = ({ id, type, options }: PipelineNode): boolean =>
    type.type === 'buildModel' &&
    (options as { weights?: unknown }).weights !== undefined &&
    needs(id).every((each) => each.id === id || each.type.offers === 'data');
  const targets = needs(node.id).filter((each) => each.type.offers === 'data' || isRead(each));
  const needed = neededBy(
    graph,
    targets.map(({ id }) => id),
  );
  return {
    ...pipeline,
    nodes: itemsOf(graph).filter(({ id }) => needed.has(id)),
    claims: [],
    isWhole: false,
  };
}

async function stageFor(
  pipeline: Pipeline,
  store: Store,
  node: PipelineNode,
  flags: RunFlags,
): Promise<Stage> {
  const training = node as PipelineNode<TrainOptions>;
  let stage: Stage | undefined;
  await runWith('status', pipeline, store, {
    ...flags,
    listener: undefined,
    async onPlanned(plan) {
      stage = await stageOf(training, plan, await plan.result(training.options.model));
    },
  });
  if (stage) return stage;
  const { model, data } = training.options;
  throw new UserError(
    `What ${node.id} reads is known only once ${model.name} has run. Run that first, or peek at ${data[0].data.name}.`,
  );
}

function shown(rows: readonly Previewed[], split: Split, columns: Columns): PeekedSample[] {
  return rows.map(({ index, view, batch, row, plain, isTruncated }) => {
    const sources = [...(plain ? [{ ...plain, suffix: ' before augment' }] : []), { batch, row, suffix: '' }];
    const drawings = sources.flatMap((source) =>
      Object.entries(source.batch).flatMap(([name, array]) => {
        const drawing = drawingOf(sampleOf(array, source.row), name, columns);
        return drawing ? [[name + source.suffix, drawing] as const] : [];
      }),
    );
    const values = sampleValues(batch, row, columns, split, index);
    return { index, view, truncated: isTruncated, values, drawings: Object.fromEntries(drawings) };
  });
}

type Loaded = Map<string, Step & Required<Pick<Step, 'record'>>>;

function opener(loaded: Loaded, store: Store, id: string) {
  const { record } = loaded.get(id) as Required<Step>;
  const facts = record.facts as DataFacts;
  function open(name: string): Split {
    splitNamed(facts, { name: id } as NodeLink, name);
    return storedSplit(store, record.outputs[name].digest);
  }
  return { facts, open };
}

function peekAtData(loaded: Loaded, store: Store, { id }: PipelineNode, flags: PeekFlags): Peeked {
  const { facts, open } = opener(loaded, store, id);
  const name = flags.split ?? (facts.splits.train ? 'train' : Object.keys(facts.splits)[0]);
  const split = open(name);
  const samples = shown(previewOfSplit(split, split, flags.count), split, split);
  return { data: id, facts, columns: facts, split: name, isTraining: false, augment: [], samples };
}

function peekAtTraining(
  loaded: Loaded,
  store: Store,
  node: PipelineNode,
  stage: Stage,
  flags: PeekFlags,
): Peeked[] {
  const ids = (node.options as TrainOptions).data.map(({ data }) => data.id);
  const sets = ids.map((id) => opener(loaded, store, id));
  const tasks = stage.tasks.map((task, at) => ({ ...task, split: sets[at].open(task.split) }));
  return stage.tasks.map((task, at) => {
    const recipe = recipeOf({ ...columnsOf(stage.networks, task), others: {} }, task);
    const { columns } = recipe;
    const name = flags.split ?? task.split;
    const isTraining = name === task.split;
    const split = isTraining ? tasks[at].split : sets[at].open(name);
    const rows = isTraining
      ? previewOfTraining(tasks, at, recipe, node.seed, flags.count)
      : previewOfSplit(split, columns, flags.count);
    const augment = isTraining ? unique(task.augment.map(({ type }) => type)) : [];
    const samples = shown(rows, split, columns);
    return { data: ids[at], facts: sets[at].facts, columns, split: name, isTraining, augment, samples };
  });
}

/** A run that failed or was interrupted is given back, and has been shown to `flags.listener`. */
export async function peek(
  pipeline: Pipeline,
  store: Store,
  node: PipelineNode,
  flags: PeekFlags,
): Promise<Peeked[] | { interrupted: boolean }> {
  const isData = (step: Step): boolean => step.node.type.offers === 'data';
  const run = await runWith('run', preparing(pipeline, node), store, {
    ...flags,
    train: false,
    isIncidental: true,
    wanted: (steps) => steps.filter(isData).flatMap(({ record }) => Object.values(record?.outputs ?? {})),
  });
  if (run.interrupted || run.steps.some(({ status }) => status === 'failed')) return run;
  const waiting = run.steps.find((step) => isData(step) && !isDone(step));
  if (waiting)
    throw new UserError(`${waiting.id} is made with a model that has not been trained. Run it first.`);
  const loaded: Loaded = new Map(
    run.steps
      .filter(isData)
      .filter(isDone)
      .map((step) => [step.node.id, step]),
  );
  try {
    if (node.type.offers === 'data') return [peekAtData(loaded, store, node, flags)];
    return peekAtTraining(
      loaded,
      store,
      node,
      await stageFor(pipeline, store, node, { ...flags, force: [] }),
      flags,
    );
  } catch (error) {
    // The record of a data set outlives its blobs.
    if (!(error instanceof LostBlob) || flags.force) throw error;
    return peek(pipeline, store, node, { ...flags, force: [...loaded.keys()] });
  }
}

/** What `--json` prints of a data node. */
export function peekReport({ data, facts, split, augment, samples }: Peeked): Record<string, unknown> {
  const names = facts.targets && 'names' in facts.targets ? facts.targets.names : [];
  const splits = mapValues(facts.splits, ({ count, hasTargets, classCounts }) => ({
    count,
    hasTargets,
    classes: classCounts && Object.fromEntries(classCounts.map((each, at) => [names[at], each])),
  }));
  return { id: data, splits, split, augment, samples: samples.map(({ drawings: _, ...sample }) => sample) };
}
