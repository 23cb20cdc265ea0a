// What the evaluating nodes share: given a series, they run on its epochs, and otherwise once.
import * as z from 'zod';
import { filterEntries } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { findLinks, type NodeLink, nodeLink } from '../../common/links.ts';
import { count, countFromZero, either } from '../../common/schema.ts';
import type { DataFacts } from '../../data/columns.ts';
import type {
  Action,
  Outline,
  PipelineNode,
  Plan,
  Planner,
  Step,
  StepRequest,
} from '../../engine/node-type.ts';
import { neededBy } from '../../engine/node-type.ts';
import type { RunningStep } from '../../engine/running-step.ts';
import type { Result } from '../../engine/store/records.ts';
import type { Definition } from '../../models/definition.ts';
import type { NodeResult } from '../definition.ts';
import { leakOf } from './leaks.ts';
import { checkHasEma, dataFacts, definitionOf, modelInputs } from './upstream.ts';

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

export type EpochOptions = z.output<z.ZodObject<typeof epochOptions>>;
type SeriesOptions = z.output<z.ZodObject<typeof seriesOptions>> & EpochOptions;

/** The splits to evaluate, each with what its metrics' names start with. */
export function prefixedSplits({ split }: SeriesOptions): [name: string, prefix: string][] {
  return Array.isArray(split) ? split.map((name) => [name, `${name}.`]) : [[split, '']];
}

function prefixed<Value>(prefix: string, record: Record<string, Value> = {}): [string, Value][] {
  return Object.entries(record).map(([name, value]) => [prefix + name, value]);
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
    every: options.every !== 1,
    fromUpdate: options.fromUpdate !== 0,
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
  for (const [split] of prefixedSplits(options)) {
    const leak = await leakOf(plan, options.model, options.data, split);
    if (leak) throw new UserError(leak, ['data']);
  }
}

/** Checks the options that validate and downstreamEval share. Gives the model and the data, if both are known yet. */
export async function checkEvaluation(
  node: PipelineNode<SeriesOptions>,
  plan: Plan,
): Promise<[Definition, DataFacts] | undefined> {
  await checkEpochOptions(node, plan);
  await checkUnseen(node.options, plan);
  const definition = await definitionOf(plan, node.options.model);
  const facts = await dataFacts(plan, node.options.data);
  return definition && facts && [definition, facts];
}

/** `evaluate` is not awaited, so that the evaluations of several epochs can run side by side. */
export async function forEachEpoch(
  { series, options }: PipelineNode<EpochOptions>,
  planner: Plan & Pick<Planner<unknown, unknown>, 'pass'>,
  evaluate: (model: Step, epoch?: number) => unknown,
): Promise<void> {
  if (!series) return void evaluate(await planner.result(options.model));

  const { model: untrained } = planner.node(series).options as { model: NodeLink };
  if (options.untrained) evaluate(await planner.result(untrained), 0);
  let latest: Step | undefined;
  for (let epoch = 1; ; epoch++) {
    const step = await planner.epoch(series, epoch);
    if (!step) break;
    const isDue =
      epoch % options.every === 0 &&
      (step.record?.metrics.updates ?? options.fromUpdate) >= options.fromUpdate;
    if (isDue) evaluate(step, epoch);
    else planner.pass(epoch);
    if (isDue) latest = step;
  }
  const last = await planner.result({ id: series });
  if (last !== latest) evaluate(last, last.epoch);
}

export async function evaluateSeries<Options, Details>(
  node: PipelineNode<SeriesOptions>,
  planner: Planner<Options, Details>,
  actionFor: (model: Step, data: Step, epoch?: number) => ReturnType<StepRequest<Options, Details>['action']>,
): Promise<void> {
  const data = await planner.result(node.options.data);
  // Data that is made with a model was not there when the node was outlined.
  await checkUnseen(node.options, planner);
  return forEachEpoch(node, planner, (model, epoch) =>
    planner.step({ epoch, needs: [model, data], action: () => actionFor(model, data, epoch) }),
  );
}

/** The step of validate or downstreamEval. `splits[N]`, if there is one, becomes the input `dataN`. */
export function evaluationAction<Options>(
  given: SeriesOptions,
  { model, data, epoch }: { model: Step; data: Step; epoch?: number },
  splits: readonly (string | undefined)[],
  options: Options,
): Action<Options & { prefixes: string[] }, undefined> {
  // The untrained model has no average yet.
  const inputs = modelInputs(model, given.useEma && epoch !== 0 ? 'ema' : 'weights');
  for (const [index, output] of splits.entries())
    if (output !== undefined) inputs[`data${index}`] = { step: data, output };
  return {
    options: { ...options, prefixes: prefixedSplits(given).map(([, prefix]) => prefix) },
    inputs,
    explain: ({ name, inNode }) => (name === 'prefixes' ? inNode('split') : undefined),
  };
}
