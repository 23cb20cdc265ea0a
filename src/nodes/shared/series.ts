// What the evaluating nodes share: given a series, they run on its epochs, and otherwise once.
import * as z from 'zod';
import { UserError } from '../../common/errors.ts';
import { findLinks, type NodeLink, nodeLink } from '../../common/links.ts';
import { count, countFromZero, either } from '../../common/schema.ts';
import type { DataFacts } from '../../data/columns.ts';
import {
  neededBy,
  type PipelineNode,
  type Plan,
  type Planner,
  type Step,
  type StepRequest,
} from '../../engine/node-type.ts';
import type { Definition } from '../../models/definition.ts';
import { leakOf } from './leaks.ts';
import { checkHasEma, dataFacts, definitionOf } from './upstream.ts';

const model = nodeLink('model', 'perEpoch').describe('Given a trainEpoch node, it runs on each epoch.');

export const seriesOptions = {
  model,
  data: nodeLink('data').describe('The node whose data it is scored on.'),
  split: either<string | string[]>((value) =>
    Array.isArray(value) ? z.array(z.string()).min(1) : z.string(),
  )
    .prefault('valid')
    .describe("With a list, each metric's name starts with its split's."),
  every: count.default(1).describe('Runs on every so many epochs, and always on the last.'),
  fromUpdate: countFromZero
    .default(0)
    .describe('Leaves out the epochs that end before this update, but never the last.'),
  untrained: z.boolean().default(false).describe('Also runs on the model before training, as epoch 0.'),
};

type SeriesOptions = z.output<z.ZodObject<typeof seriesOptions>>;

/** What `everyEpoch` adds to a node's own options. */
export const epochOptions = {
  model,
  every: seriesOptions.every,
  fromUpdate: seriesOptions.fromUpdate,
  untrained: seriesOptions.untrained,
  useEma: z.boolean().default(false).describe('Scores the moving average of the weights.'),
};

export type EpochOptions = z.output<z.ZodObject<typeof epochOptions>>;

/** The splits to evaluate, each with what its metrics' names start with. */
export function prefixedSplits({ split }: SeriesOptions): [name: string, prefix: string][] {
  return Array.isArray(split) ? split.map((name) => [name, `${name}.`]) : [[split, '']];
}

export function prefixed<Value>(prefix: string, record: Record<string, Value>): Record<string, Value> {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [prefix + name, value]));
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
  const used = {
    every: options.every !== 1,
    fromUpdate: options.fromUpdate !== 0,
    untrained: options.untrained,
  };
  const [option] = Object.entries(used).find(([, isUsed]) => isUsed) ?? [];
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

/** What the node evaluates, as far as that is known before training. Throws a UserError for options that do not fit it. */
export async function subjectOf(
  node: PipelineNode<SeriesOptions & { useEma: boolean }>,
  plan: Plan,
): Promise<{ definition?: Definition; facts?: DataFacts }> {
  await checkEpochOptions(node, plan);
  await checkUnseen(node.options, plan);
  return {
    definition: await definitionOf(plan, node.options.model),
    facts: await dataFacts(plan, node.options.data),
  };
}

/** The model that a series starts from. */
function startOf(plan: Plan, series: string): Promise<Step> {
  return plan.result((plan.node(series).options as { model: NodeLink }).model);
}

/** `evaluate` is not awaited, so that the evaluations of several epochs can run side by side. */
export async function forEachEpoch(
  { series, options }: PipelineNode<Omit<EpochOptions, 'useEma'>>,
  planner: Plan & Pick<Planner<unknown, unknown>, 'pass'>,
  evaluate: (model: Step, epoch?: number) => unknown,
): Promise<void> {
  if (!series) return void evaluate(await planner.result(options.model));

  if (options.untrained) evaluate(await startOf(planner, series), 0);
  let latest: Step | undefined;
  for (
    let epoch = 1, step = await planner.epoch(series, 1);
    step;
    step = await planner.epoch(series, ++epoch)
  ) {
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
