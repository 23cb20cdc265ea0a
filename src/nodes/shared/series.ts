// What the evaluating nodes share: given a series, they run on its epochs, and otherwise once.

import * as z from 'zod';
import { filterEntries } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { findLinks, type NodeLink, nodeLink } from '../../common/links.ts';
import { count, countFromZero, either } from '../../common/schema.ts';
import { textsInBatch } from '../../data/batching/by-length.ts';
import type { DataFacts, SplitFacts } from '../../data/columns.ts';
import type { Change, NodeType, Outline, PipelineNode, Plan, Planner, Step } from '../../engine/node-type.ts';
import { neededBy } from '../../engine/node-type.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import type { Result } from '../../engine/store/records.ts';
import { defaultBatchSize } from '../../evaluation/inference/batch-size.ts';
import { activationBytes, longestIn } from '../../models/activations.ts';
import type { Definition } from '../../models/definition.ts';
import { type Network, networkOf } from '../../models/network.ts';
import { parameterCount } from '../../models/weights.ts';
import { bytesFor } from '../../tensors/memory.ts';
import type { NodeResult } from '../definition.ts';
import { changedBy } from './features.ts';
import { leakOf } from './leaks.ts';
import { checkHasEma, dataRecord, definitionOf, modelInputs, warnOfShrunkPictures } from './upstream.ts';

const model = nodeLink('model', 'perEpoch').describe('Given a trainEpoch node, it runs on each epoch.');

const whichEpochs = {
  every: count.default(1).describe('Runs on every so many epochs, and always on the last.'),
  fromUpdate: countFromZero
    .default(0)
    .describe('Leaves out the epochs that end before this update, but never the last.'),
  untrained: z.boolean().default(false).describe('Also runs on the model before training, as epoch 0.'),
};

export const seriesOptions = {
  model,
  data: nodeLink('data').describe('The node whose data it is scored on.'),
  split: either<string | string[]>((value) =>
    Array.isArray(value) ? z.array(z.string()).min(1) : z.string(),
  )
    .prefault('valid')
    .describe("With a list, each metric's name starts with its split's."),
  ...whichEpochs,
};

export const useEma = z.boolean().default(false).describe('Scores the moving average of the weights.');

/** What `everyEpoch` adds to a node's own options. */
export const epochOptions = { model, ...whichEpochs, useEma };

type AllEpochOptions = z.output<z.ZodObject<typeof epochOptions>>;
export type EpochOptions = Pick<AllEpochOptions, 'model'> & Partial<AllEpochOptions>;
type SeriesOptions = z.output<z.ZodObject<typeof seriesOptions>> & AllEpochOptions;

/** What the names of each split's metrics start with. */
function prefixesOf({ split }: SeriesOptions): string[] {
  return Array.isArray(split) ? split.map((name) => `${name}.`) : [''];
}

function prefixed<Value>(prefix: string, record?: Record<string, Value>): [string, Value][] {
  return Object.entries(record ?? {}).map(([name, value]) => [prefix + name, value]);
}

/** One outline of several, each with a prefix for its names. */
export function joinOutlines(parts: [prefix: string, Outline][]): Outline {
  return {
    metrics: Object.fromEntries(parts.flatMap(([prefix, { metrics }]) => prefixed(prefix, metrics))),
    outputs: parts.flatMap(([prefix, { outputs = [] }]) => outputs.map((name) => prefix + name)),
  };
}

export type Scores = [prefix: string, Pick<NodeResult, 'metrics' | 'files'>][];

export async function storeScores(step: RunningStep, scores: Scores): Promise<Result> {
  const metrics = scores.flatMap(([prefix, each]) => prefixed(prefix, each?.metrics));
  const files = scores.flatMap(([prefix, each]) => prefixed(prefix, each?.files));
  return { metrics: Object.fromEntries(metrics), outputs: await step.write(Object.fromEntries(files)) };
}

/** If its metrics steer the next epoch, nothing else that it reads may wait for that training. */
function checkNoCycle({ id, series, options, writers }: PipelineNode<EpochOptions>, plan: Plan): void {
  if (!series || !plan.node(series).feedback.includes(id)) return;
  const linked = findLinks(options, 'node').flatMap(({ link }) => (link === options.model ? [] : link.id));
  const late = [...linked, ...writers].find((each) => neededBy(plan.pipeline.graph, [each]).has(series));
  if (!late) return;
  throw new UserError(
    `This is a cycle: each epoch of ${series} waits for ${id}, which needs ${late}, which needs ${series}. Remove one of the references.`,
  );
}

export async function checkEpochOptions(node: PipelineNode<EpochOptions>, plan: Plan): Promise<void> {
  const { series, options } = node;
  checkNoCycle(node, plan);
  const isUsed = {
    every: (options.every ?? 1) !== 1,
    fromUpdate: options.fromUpdate,
    untrained: options.untrained,
  };
  const [option] = Object.keys(filterEntries(isUsed, Boolean));
  if (!series && option)
    throw new UserError(
      `\`${option}\` picks among epochs, and ${options.model.text} is a single model. Remove it.`,
      [option],
    );
  if (options.useEma) await checkHasEma(plan, options.model);
}

async function checkUnseen(options: SeriesOptions, plan: Plan): Promise<void> {
  for (const split of [options.split].flat()) {
    const leak = await leakOf(plan, options.model, options.data, split);
    if (leak) throw new UserError(leak, ['data']);
  }
}

/** `evaluate` is not awaited, so that the evaluations of several epochs can run side by side. */
export async function forEachEpoch(
  { series, options }: PipelineNode<EpochOptions>,
  planner: Plan & Pick<Planner<unknown, unknown>, 'pass'>,
  evaluate: (model: Step, epoch?: number) => unknown,
): Promise<void> {
  if (!series) return void evaluate(await planner.result(options.model));

  // The series of a past run has that model among its own steps, if it is to be evaluated.
  const { model: start } = planner.node(series).options as { model?: NodeLink };
  const untrained = options.untrained && (await (start ? planner.result(start) : planner.epoch(series, 0)));
  if (untrained) evaluate(untrained, 0);
  const { every = 1, fromUpdate = 0 } = options;
  let latest: Step | undefined;
  for (let epoch = 1; ; epoch++) {
    const step = await planner.epoch(series, epoch);
    if (!step) break;
    const isDue = epoch % every === 0 && !((step.record?.metrics.updates ?? fromUpdate) < fromUpdate);
    if (isDue) evaluate(step, epoch);
    else planner.pass(epoch);
    if (isDue) latest = step;
  }
  const last = await planner.result({ id: series });
  if (last !== latest) evaluate(last, last.epoch);
}

export interface SeriesKey {
  /** What the names of each scored split's metrics start with. */
  prefixes: string[];
  /** The weights that the epoch changed, if what lies before them may be read from features. */
  changing?: string[];
}

/** A rough estimate. The runtime packs its own copy of the weights. */
function evaluationMemory(
  network: Network,
  splits: readonly SplitFacts[],
  {
    batchSize = defaultBatchSize(network.definition),
    isByLength,
  }: { batchSize?: number; isByLength?: boolean },
): number {
  const batches = splits.map((split) => {
    const length = longestIn(split, network);
    const samples = Math.min(batchSize, split.count, isByLength ? textsInBatch(length) : batchSize);
    return samples * activationBytes(network, length);
  });
  return 2 * bytesFor(network.weights) + Math.max(0, ...batches);
}

/** What validate and downstreamEval do differently. */
interface Evaluation<Options, Keyed> {
  /** The options in a step's key. Throws a UserError if the node does not fit the model or the data. */
  keyed(
    node: PipelineNode<Options>,
    definition: Definition,
    facts: DataFacts,
    splits: Result['outputs'],
  ): Keyed;
  /** What it gives for the split at `index`. `keyed` is missing while the model or the data is unknown. */
  outline(options: Options, keyed: Keyed | undefined, index: number): Outline | undefined;
  /** The Nth, if there is one, becomes the input `dataN`. `scored` are those of the option `split`. */
  splits(options: Options, scored: string[]): (string | undefined)[];
  /** Whether its batches are cut by their tokens. */
  isByLength?(keyed: Keyed, network: Network): boolean;
  /** The untrained model is scored with the loss that it is about to be trained with. */
  usesLoss?: boolean;
}

/** The `outline` and `plan` of a node that scores a model on splits. */
export function evaluating<Options extends SeriesOptions & { batchSize?: number }, Keyed>(
  how: Evaluation<Options, Keyed>,
): Pick<NodeType<Options, Keyed & SeriesKey, undefined>, 'outline' | 'plan'> {
  return {
    async outline(node, plan) {
      const { options } = node;
      await checkEpochOptions(node, plan);
      await checkUnseen(options, plan);
      const [definition, data] = [
        await definitionOf(plan, options.model),
        await dataRecord(plan, options.data.id),
      ];
      if (definition) warnOfShrunkPictures(plan, options.data, definition);
      const keyed = definition && data && how.keyed(node, definition, data.facts as DataFacts, data.outputs);
      const parts = prefixesOf(options).flatMap((prefix, index): [string, Outline][] => {
        const outline = how.outline(options, keyed, index);
        return outline ? [[prefix, outline]] : [];
      });
      return parts.length > 0 ? joinOutlines(parts) : undefined;
    },

    async plan(node, planner) {
      const { options } = node;
      const data = await planner.result(options.data);
      // Data that is made with a model was not there when the node was outlined.
      await checkUnseen(options, planner);
      const actionFor = async (model: Step, epoch?: number) => {
        const trained = how.usesLoss && epoch === 0 ? await planner.epoch(options.model.id, 1) : model;
        const definition = await definitionOf(planner, options.model, trained);
        if (!definition) return undefined;
        const facts = data.record?.facts as DataFacts;
        const keyed = how.keyed(node, definition, facts, data.record?.outputs ?? {});
        // The untrained model has no average yet.
        const inputs = modelInputs(model, options.useEma && epoch !== 0 ? 'ema' : 'weights');
        const splitNames = how.splits(options, [options.split].flat());
        for (const [index, output] of splitNames.entries())
          if (output !== undefined) inputs[`data${index}`] = { step: data, output };
        return {
          // An average of frozen weights may move in its last digits, so it has no features that last.
          options: {
            ...keyed,
            prefixes: prefixesOf(options),
            changing: options.useEma ? undefined : changedBy(model),
          },
          inputs,
          memory() {
            const network = networkOf(definition);
            const splits = splitNames.flatMap((name) => (name === undefined ? [] : facts.splits[name]));
            const isByLength = how.isByLength?.(keyed, network);
            return evaluationMemory(network, splits, { batchSize: options.batchSize, isByLength });
          },
          workload: () => ({ parameters: parameterCount(networkOf(definition).weights) }),
          explain({ name, inNode }: Change) {
            if (name === 'changing') return [];
            return name === 'prefixes' ? inNode('split') : undefined;
          },
        };
      };
      return forEachEpoch(node, planner, (model, epoch) =>
        planner.step({ epoch, needs: [model, data], action: () => actionFor(model, epoch) }),
      );
    },
  };
}
