// What node types ask about the nodes that they refer to, while a run is planned.

import { mapValues } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { listed, suggestion } from '../../common/format.ts';
import { sameValue } from '../../common/identity.ts';
import { findLinks, type MetricLink, type NodeLink } from '../../common/links.ts';
import type { Direction } from '../../common/schema.ts';
import { checkLength, collator } from '../../data/batching/collate.ts';
import { makesOwnTargets } from '../../data/batching/text-parts.ts';
import {
  type Column,
  type Columns,
  type DataFacts,
  type SplitFacts,
  truncatedLength,
} from '../../data/columns.ts';
import type { PictureSettings } from '../../data/formats/reader.ts';
import { directionOf } from '../../engine/claims.ts';
import { type Input, isDone, type Outline, type Plan, type Step } from '../../engine/node-type.ts';
import type { StepRecord } from '../../engine/store/records.ts';
import type { Evaluator } from '../../evaluation/evaluators/index.ts';
import { metrics } from '../../evaluation/metrics/index.ts';
import { type Definition, decodeDefinition, withoutThresholds } from '../../models/definition.ts';
import type { Network } from '../../models/network.ts';

export const MODEL_OUTPUTS = ['weights', 'definition'];

export function modelOutline(definition: Definition | undefined, reported: Outline['metrics']): Outline {
  return { facts: definition, metrics: reported, outputs: MODEL_OUTPUTS };
}

/** From a component's `reports` and `files`. The file `plot.svg` is the output `plot`. */
export function declaredOutline({ reports = {}, files = [] }: Pick<Evaluator, 'reports' | 'files'>) {
  const outputs = files.map((file) => file.replace(/\.[^.]*$/, ''));
  return { metrics: mapValues(reports, (direction) => direction ?? undefined), outputs };
}

function needsModel(plan: Plan, id: string): boolean {
  const links = findLinks(plan.node(id).options, 'node');
  return links.some(({ link }) => plan.node(link.id).type.offers === 'model' || needsModel(plan, link.id));
}

/** Outlines are made before any training, so they get nothing for data that is made with a model. A planner waits for it. */
export async function dataRecord(plan: Plan, id: string): Promise<StepRecord | undefined> {
  const isPlanner = 'step' in plan;
  return isPlanner || !needsModel(plan, id) ? (await plan.result({ id })).record : undefined;
}

export async function dataFacts(plan: Plan, { id }: { id: string }): Promise<DataFacts | undefined> {
  return (await dataRecord(plan, id))?.facts as DataFacts | undefined;
}

/** What every data node reports. */
export function countsOf({ splits }: DataFacts): Record<string, number> {
  return Object.fromEntries(Object.entries(splits).map(([name, { count }]) => [`${name}.count`, count]));
}

/** A model's definition from its outline. Where that depends on training, it comes from `step`, once that has a result. */
export async function definitionOf(
  plan: Plan,
  { id }: { id: string },
  step?: Step,
): Promise<Definition | undefined> {
  const outlined = (await plan.outline(id))?.facts as Definition | undefined;
  const bytes =
    !outlined && step && isDone(step) ? await plan.read({ step, output: 'definition' }) : undefined;
  return bytes ? decodeDefinition(bytes) : outlined;
}

/** The node types whose model has the weights of the one that they name under `model`. */
const PASSING_ON = ['select', 'checkpoint', 'trainEpoch'];

/** Every definition that a model may turn out to have, as when a sweep over architectures has yet to be decided. */
export async function possibleDefinitions(plan: Plan, id: string): Promise<Definition[] | undefined> {
  const known = await definitionOf(plan, { id });
  if (known) return [known];
  const { type, options } = plan.node(id);
  if (!PASSING_ON.includes(type.type)) return undefined;
  const { model } = options as { model: NodeLink };
  const all = await Promise.all((model.ids ?? [model.id]).map((each) => possibleDefinitions(plan, each)));
  return all.every((each) => each !== undefined) ? all.flat() : undefined;
}

/** What a user's own trainer made is one folder, its state. */
export function modelInputs(step: Step, weights = 'weights'): Record<string, Input> {
  const { state, definition } = step.record?.outputs ?? {};
  if (state && !definition) return { state: { step, output: 'state' } };
  return { weights: { step, output: weights }, definition: { step, output: 'definition' } };
}

export async function checkHasEma(plan: Plan, model: NodeLink): Promise<void> {
  const outline = await plan.outline(model.id);
  // A past run's model has no outline if its trial diverged, or if it cannot be read.
  if (!outline || outline.outputs?.includes('ema')) return;
  throw new UserError(
    `"${model.name}" keeps no EMA. That needs a trainEpoch node with \`ema: {decay: 0.99}\`.`,
    ['useEma'],
  );
}

export function splitNamed(facts: DataFacts, data: NodeLink, name: string): SplitFacts {
  if (Object.hasOwn(facts.splits, name)) return facts.splits[name];
  const carve = name === 'valid' ? ' To carve one out of train, give it `holdout: {valid: 0.1}`.' : '';
  throw new UserError(
    `"${data.name}" has no split "${name}". ${suggestion(name, Object.keys(facts.splits))}${carve}`,
  );
}

/** Whether two columns cut one text into different numbers of tokens. The vocabulary alone does not change that number. */
export function tokenizeDifferently(a: Column | undefined, b: Column | undefined): boolean {
  if (a?.kind !== 'text' || b?.kind !== 'text') return false;
  return !sameValue([a.separator, a.merges, a.tokenizer], [b.separator, b.merges, b.tokenizer]);
}

/** Throws a UserError unless a model with these columns can read the split. */
export function checkFits(network: Network, model: Columns, facts: DataFacts, split: SplitFacts): void {
  if (model.targets && !split.hasTargets && !makesOwnTargets(facts, model))
    throw new UserError('This split has no targets, and they are needed here.');
  collator(facts, model);

  if (truncatedLength(model)) return;
  // The record has lengths in the data's own tokens. If the model has others, only its batches can be checked.
  const pairs = [
    [facts.inputs.tokens, model.inputs.tokens],
    [facts.targets, model.targets],
  ];
  if (pairs.some(([data, own]) => tokenizeDifferently(data, own))) return;
  const unread = facts.targets?.kind === 'text' && facts.targets.block ? 1 : 0;
  for (const [input, target] of split.lengths ?? [])
    checkLength(Math.max(input, target - unread), network.body.maxLength);
}

/** A pretrained model enlarges whatever it is given to its own size, which would hide the loss of detail. */
export function warnOfShrunkPictures(plan: Plan, data: NodeLink, { inputs: { image } }: Columns): void {
  const { format } = plan.node(data.id).options as { format?: Partial<PictureSettings> };
  if (image?.kind !== 'values' || !image.picture?.own || !format) return;
  const wanted = image.picture.resize ?? Math.min(...image.shape.slice(0, 2));
  const option = (['resize', 'size', 'shrinkTo'] as const).find((name) => format[name]);
  const stored = option ? Math.min(...[format[option] ?? []].flat()) : wanted;
  if (stored >= wanted) return;
  plan.warn(
    `"${data.name}" shrinks its pictures to ${stored} pixels a side, and the pretrained model enlarges them to ${wanted}, so detail is lost. Remove \`${option}\` from its format.`,
  );
}

export function builtInDirection(name: string): Direction | undefined {
  if (name === 'loss') return 'min';
  // Only the metrics that need no options can be asked.
  const reports = metrics.defaults().map((choice) => metrics.create(choice).reports);
  const known = reports.find((each) => Object.hasOwn(each, name))?.[name];
  return known ?? (/^top\d+$/.test(name) ? 'max' : undefined);
}

/** Which way a metric is better. Throws a UserError if the node lacks it, or if nobody knows. */
export async function directionFor(
  plan: Plan,
  metric: MetricLink,
  mode: Direction | undefined,
): Promise<Direction> {
  const known = await directionOf(plan, metric.id, metric.member);
  // Where the node's metrics are not known yet, the name of a built-in one still tells.
  const direction = mode ?? known ?? builtInDirection(metric.member.split('.').at(-1) as string);
  if (direction) return direction;
  throw new UserError(
    `pipe does not know whether a higher ${metric.text} is better. Add \`mode: max\` or \`mode: min\`.`,
  );
}

export function metricOf(step: Step, name: string): number {
  const reported = step.record?.metrics ?? {};
  if (Object.hasOwn(reported, name)) return reported[name];
  throw new UserError(`${step.id} has no metric "${name}". It has: ${listed(Object.keys(reported))}.`);
}

/** For a node that changes a finished model's weights. Its user may well expect a threshold to last, and so is told. */
export async function definitionToChange(plan: Plan, model: NodeLink): Promise<Definition | undefined> {
  const definition = await definitionOf(plan, model);
  if (!definition?.thresholds) return definition;
  plan.warn(
    `The threshold of ${model.text} is dropped where its weights are changed. Put the threshold node after that change.`,
  );
  return withoutThresholds(definition);
}
