// `defineNode`, for pipe and for plugins alike. A plugin's node type gives only its options and `run`. What it waits for,
// its key and its outline then follow from the links among the options. A built-in type makes its own key.
import * as z from 'zod';
import { mapValues } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { isPlainData } from '../common/identity.ts';
import { findLinks, mapLinks, type NodeLink } from '../common/links.ts';
import type { Input, NodeType, Outline, PipelineNode, Plan, Step, StepRequest } from '../engine/node-type.ts';
import { type LinkedDetails, type NodeDefinition, reportsOf, type Slot } from './definition.ts';
import { checkGathered, gatheredRows, gatheredSteps, type SweepRow } from './shared/gather.ts';
import { leakOf } from './shared/leaks.ts';
import { checkEpochOptions, type EpochOptions, epochOptions, forEachEpoch } from './shared/series.ts';
import {
  countsOf,
  dataFacts,
  declaredOutline,
  definitionToChange,
  MODEL_OUTPUTS,
} from './shared/upstream.ts';

export const NODE_PART = 'node type';

type Planned<Keyed, Details> = ReturnType<StepRequest<Keyed, Details>['action']>;
type StepOf = (link: NodeLink) => Step;
type Defaulted = 'version' | 'offers' | 'runsIn' | 'plan';

/** The definition of a type that makes its own key, in `action` or in `plan`. Its `run` gets that action's options and inputs. */
interface KeyedDefinition<Options, Keyed, Details>
  extends Omit<NodeType<Options, Keyed, Details>, Defaulted>,
    Partial<Pick<NodeType<Options, Keyed, Details>, Defaulted>> {
  /** The node's one step. It is called once every node that the options link to has a result. */
  action?(node: PipelineNode<Options>, stepOf: StepOf, plan: Plan): Planned<Keyed, Details>;
}

export type DefinedNode = NodeType & { readonly pipePart: string; readonly definition: { type: string } };

type Options = Record<string, unknown>;
type Node = PipelineNode<Options>;

const ROLES = ['givesModel', 'givesData', 'everyEpoch'] as const;

function checkDefinition(definition: NodeDefinition): void {
  const { type, options = {}, files = [], givesData, everyEpoch } = definition;
  const fault = (problem: string): UserError => new UserError(`The node type "${type}" ${problem}`);
  const [role, other] = ROLES.filter((each) => definition[each]);
  if (other) throw fault(`cannot have both \`${role}\` and \`${other}\`. Make it two node types.`);
  const model = options.model && (z.safeParse(options.model, 'name').data as NodeLink | undefined);
  if (role && !givesData && model?.expects !== 'model')
    throw fault(`has \`${role}\`, and so needs the option \`model: link.model\`.`);
  if (givesData && files.length > 0)
    throw fault('gives data, so its outputs are its splits. Remove `files`.');
  const taken = everyEpoch && Object.keys(epochOptions).find((name) => name !== 'model' && name in options);
  if (taken) throw fault(`gets the option \`${taken}\` from \`everyEpoch\`. Remove or rename its own.`);
}

async function outlineOf(definition: NodeDefinition, node: Node, plan: Plan): Promise<Outline> {
  const { files, givesModel, givesData, everyEpoch } = definition;
  if (everyEpoch) await checkEpochOptions(node as PipelineNode<EpochOptions>, plan);
  await checkGathered(node, plan);
  const { metrics, outputs } = declaredOutline({ reports: reportsOf(definition, node.options), files });
  if (givesModel) {
    const facts = await definitionToChange(plan, node.options.model as NodeLink);
    return { metrics, outputs: [...outputs, ...MODEL_OUTPUTS], facts };
  }
  if (!givesData) return { metrics, outputs };
  // Only its result tells which splits it has.
  const facts = await dataFacts(plan, node);
  if (!facts) return {};
  const counts = mapValues(countsOf(facts), () => undefined);
  return { metrics: { ...counts, ...metrics }, outputs: Object.keys(facts.splits) };
}

/** By input: why one of the node's models may not be scored on that split. Only `run` knows which splits it reads. */
async function leaksOf(options: Options, stepOf: StepOf, plan: Plan): Promise<LinkedDetails['leaks']> {
  const links = findLinks(options, 'node');
  const leaks: Record<string, string> = {};
  for (const { link: model } of links.filter((each) => each.link.expects === 'model')) {
    for (const { link: data, path } of links.filter((each) => each.link.expects === 'data')) {
      for (const split of Object.keys(stepOf(data).record?.outputs ?? {})) {
        const leak = await leakOf(plan, model, data, split);
        if (leak) leaks[`${path.join('.')}:${split}`] = leak;
      }
    }
  }
  return leaks;
}

/** The key has the options, with a slot in place of each link, and the content of all that they link to. */
async function linkedAction(
  definition: NodeDefinition,
  node: Node,
  stepOf: StepOf,
  plan: Plan,
): Promise<Awaited<Planned<Options, LinkedDetails>>> {
  const { givesModel, givesData, everyEpoch, seeded } = definition;
  // These only choose which epochs and weights it runs on. They stay out of the key, so changing one reruns no epoch.
  const { every: _, fromUpdate: __, untrained: ___, useEma, ...own } = node.options;
  const options = everyEpoch ? own : node.options;
  const inputs: Record<string, Input> = {};
  const sweeps = new Map<NodeLink, SweepRow[]>();
  for (const { link } of findLinks(options, 'node'))
    if (link.table) sweeps.set(link, await gatheredRows(link, plan, inputs));
  const slots = mapLinks(options, (each, path): Slot => {
    if (each.$link === 'node' && each.table)
      return { $slot: 'sweep', name: path.join('.'), rows: sweeps.get(each) };
    const kind = each.$link === 'node' ? (each.expects as 'model' | 'data') : 'file';
    return { $slot: kind, name: path.join('.') };
  });
  for (const { link, path } of findLinks(options, 'node').filter((each) => !each.link.table)) {
    const step = stepOf(link);
    // The untrained model has no average yet.
    const weights = link.role === 'perEpoch' && useEma && step.node.id === link.id ? 'ema' : 'weights';
    for (const name of link.expects === 'model' ? MODEL_OUTPUTS : Object.keys(step.record?.outputs ?? {}))
      inputs[`${path.join('.')}:${name}`] = { step, output: name === 'weights' ? weights : name };
  }
  const files = Object.fromEntries(
    findLinks(options, 'path').map((each) => [each.path.join('.'), each.link]),
  );
  const scores = !givesModel && !givesData && definition.reports;
  return {
    options: { ...(slots as Options), seed: seeded ? node.seed : undefined },
    inputs,
    files,
    details: {
      spellings: mapValues(files, ({ glob }) => ({ glob })),
      leaks: scores ? await leaksOf(options, stepOf, plan) : {},
    },
  };
}

/** Fills in all that a definition leaves out when it has only options and `run`. */
function keyedByLinks(definition: NodeDefinition): KeyedDefinition<Options, Options, LinkedDetails> {
  checkDefinition(definition);
  const { type, description = '', options, givesModel, givesData, everyEpoch, seeded } = definition;
  const advice = `The options of ${type} must be plain data. Convert them in \`run\`, and not in their schema.`;
  return {
    type,
    description,
    seeded,
    offers: givesData ? 'data' : givesModel ? 'model' : 'metrics',
    options: z.strictObject({ ...options, ...(everyEpoch && epochOptions) }).refine(isPlainData, advice),
    outline: (node, plan) => outlineOf(definition, node, plan),
    action: (node, stepOf, plan) => linkedAction(definition, node, stepOf, plan),
    run: async (step) => (await import('./shared/linked.ts')).runLinked(definition, step),
  };
}

export function defineNode<Shape extends z.ZodRawShape = Record<never, never>>(
  definition: NodeDefinition<Shape>,
): DefinedNode;
/** @internal A plugin cannot make its own key, since what it leaves out would go stale unseen. */
export function defineNode<Options, Keyed, Details = undefined>(
  definition: KeyedDefinition<Options, Keyed, Details>,
): DefinedNode;
export function defineNode(
  definition: NodeDefinition | KeyedDefinition<unknown, unknown, unknown>,
): DefinedNode {
  const isKeyed = 'action' in definition || 'plan' in definition;
  const keyed = isKeyed ? definition : keyedByLinks(definition as NodeDefinition);
  const { action, ...type } = keyed as KeyedDefinition<unknown, unknown, unknown>;

  const plan: NodeType['plan'] = async (node, planner) => {
    const links = findLinks(node.options, 'node').map((found) => found.link);
    // The epochs are taken as they come, since the next one may be waiting for this node's metrics.
    const followed = links.find(({ role }) => role === 'perEpoch');
    const others = links.filter((each) => each !== followed && !each.table);
    const results = await Promise.all(others.map((each) => planner.result(each)));
    const needs = [...results, ...(await gatheredSteps(node, planner))];
    const ask = (model?: Step, epoch?: number): unknown =>
      planner.step({
        epoch,
        needs: model ? [model, ...needs] : needs,
        action: () => action?.(node, (each) => results[others.indexOf(each)] ?? model, planner),
      });
    return followed ? forEachEpoch(node as PipelineNode<EpochOptions>, planner, ask) : ask();
  };

  return { version: 1, offers: 'metrics', runsIn: 'compute', plan, ...type, pipePart: NODE_PART, definition };
}
