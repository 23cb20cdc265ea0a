import { existsSync, readFileSync } from 'node:fs';
import * as z from 'zod';
import { filterEntries, mapValues } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import { sameValue } from '../common/identity.ts';
import { findLinks, nodeLink, type PathLink, pathLink } from '../common/links.ts';
import { matches, patterns } from '../common/patterns.ts';
import { complain, oneOrMany, plainName, withShorthand } from '../common/schema.ts';
import type { NdArrays, Spec } from '../compute/arrays.ts';
import { decodeSafetensors, readHeader } from '../compute/safetensors.ts';
import {
  type Column,
  type Columns,
  type DataFacts,
  inheritColumn,
  mergeColumns,
  type Port,
} from '../data/columns.ts';
import { defineNode, isDone, type PipelineNode, type Plan, type Step } from '../engine/node-type.ts';
import { architectures } from '../models/architectures/index.ts';
import type { WeightSpec } from '../models/blueprint.ts';
import {
  additionOptions,
  DEFINITION_FORMAT,
  type Definition,
  decodeDefinition,
  headOptions,
} from '../models/definition.ts';
import { layoutMarked, underOwnNames } from '../models/foreign.ts';
import { fromPyTorch, type Layout, layoutSchema, likelyLayout, shapeIn } from '../models/layout.ts';
import { freshWeight, networkOf, parameterCount } from '../models/network.ts';
import { normalizeSchema } from '../models/normalize.ts';
import { inherited } from '../models/transfer.ts';
import { modelFiles, readTensors } from './jobs.ts';
import { dataFacts, definitionOf, modelOutline } from './upstream.ts';

const data = nodeLink('data');

const shape = z.strictObject({
  data: oneOrMany(data)
    .optional()
    .describe(
      'Gives the shape of the inputs, and the classes or the vocabulary. With several, the model covers them all.',
    ),
  arch: architectures.schema.optional().describe("Default: the source's."),
  heads: z
    .record(plainName, withShorthand('data', z.strictObject({ data: data.optional(), ...headOptions })))
    .optional()
    .describe(
      'Named outputs on one trunk, in place of its own output layer. Each is a data node, or `{data, units, hidden, layer}`.',
    ),
  normalize: normalizeSchema
    .optional()
    .describe(
      "`{mean, std}` by channel, or `imagenet`: standardises images inside the model. Default: the source's.",
    ),
  weights: pathLink('read')
    .optional()
    .describe(
      'A safetensors file to start from, in F32, F16 or BF16. A definition beside it, `NAME.json`, is read too.',
    ),
  layout: layoutSchema.optional().describe('Of `weights`. Default: whichever its shapes fit.'),
  rename: z
    .record(z.string(), z.string())
    .optional()
    .describe('Replaces the start of the names in `weights`: `{"model.": ""}`.'),
  from: nodeLink('model').optional().describe('A node to start from.'),
  reset: patterns.optional().describe('Weights that start fresh, whatever the source has.'),
  drop: patterns.optional().describe('Weights of the source to ignore.'),
  ...additionOptions,
});

type Options = z.output<typeof shape>;

function checkSources({ weights, from, ...options }: Options, context: z.RefinementCtx): void {
  if (weights && from) complain(context, 'Give `weights` or `from`, not both.', ['from'], true);
  for (const option of (['layout', 'rename'] as const).filter((each) => options[each] && !weights))
    complain(context, 'goes with a file under `weights`.', [option], true);
  if (weights || from) return;
  for (const option of (['reset', 'drop'] as const).filter((each) => options[each])) {
    complain(
      context,
      `\`${option}\` needs weights to start from. Add \`from\` or \`weights\`.`,
      [option],
      true,
    );
  }
  if (!options.arch)
    complain(context, 'This model needs an `arch`, or `from` or `weights` to take one from.');
  if (!options.data && !options.heads)
    complain(context, 'This model needs `data`, which gives the shape of its inputs.');
}

function definitionBeside(weights: PathLink | undefined): PathLink | undefined {
  const rename = (path: string): string => path.replace(/(\.safetensors)?$/i, '.json');
  if (!weights || !existsSync(rename(weights.absolute))) return undefined;
  return {
    ...weights,
    text: rename(weights.text),
    absolute: rename(weights.absolute),
    relative: rename(weights.relative),
  };
}

/**
 * Inherited weights must go on meaning what they learned: tokens and classes keep their numbers, and inputs their scaling.
 * Only a table of tokens that is reset frees its column to take the new data's vocabulary.
 */
function columnsFor(
  datasets: readonly Columns[],
  source: Definition | undefined,
  isReset: (name: string) => boolean,
): Columns {
  if (datasets.length === 0 && source) return source;
  const { inputs, targets } = within(['data'], () => mergeColumns(datasets));
  if (!source) return { inputs, targets };
  const { weights } = networkOf({ ...source, packed: undefined });
  const relearned = weights.filter(({ name }) => isReset(name)).map(({ vocabularyOf }) => vocabularyOf);
  const kept = (place: Port | 'targets', wanted?: Column, old?: Column): Column | undefined => {
    if (wanted?.kind === 'classes' && old?.kind === 'classes')
      return sameValue(wanted.names.toSorted(), old.names.toSorted()) ? old : wanted;
    return relearned.some((each) => each === place) ? wanted : inheritColumn(wanted, old);
  };
  return {
    inputs: mapValues(inputs, (column, port) => kept(port as Port, column, source.inputs[port as Port])),
    targets: kept('targets', targets, source.targets),
  };
}

interface Design {
  definition: Definition;
  inherited: string[];
  layout: Layout;
}

interface Source {
  definition?: Definition;
  tensors: Record<string, Spec>;
  /** For a file: its layout, unless the shapes say otherwise. */
  marked?: Layout;
}

function design(
  options: Options,
  datasets: readonly DataFacts[],
  headData: Record<string, DataFacts | undefined>,
  source?: Source,
): Design {
  const old = source?.definition;
  const arch = options.arch ?? old?.arch;
  const all = [
    ...datasets,
    ...Object.values(headData).flatMap((facts) => (facts ? [{ inputs: facts.inputs }] : [])),
  ];
  if (!arch || (all.length === 0 && !old)) {
    const why = options.weights
      ? `, since there is no definition (NAME.json) beside ${options.weights.text}`
      : '';
    throw new UserError(`This model needs ${arch ? '`data`' : 'an `arch`'}${why}.`);
  }
  const isReset = (name: string): boolean => (options.reset ?? []).some((pattern) => matches(pattern, name));
  const { inputs, targets } = columnsFor(all, old, isReset);
  const keepsHeads = !options.arch && !options.data;
  const heads = options.heads
    ? mapValues(options.heads, ({ data: _, ...head }, name) => ({
        ...head,
        targets: headData[name]?.targets,
      }))
    : undefined;
  const additions = options.arch
    ? options
    : { ...old, ...filterEntries(options, (value) => value !== undefined) };
  const { adapters, prompts, lora } = additions as Pick<Options, 'adapters' | 'prompts' | 'lora'>;
  const plain: Definition = {
    format: DEFINITION_FORMAT,
    arch,
    inputs,
    targets: heads ? undefined : targets,
    normalize: options.normalize ?? (inputs.image && old?.normalize),
    heads: heads ?? (keepsHeads ? old?.heads : undefined),
    adapters,
    prompts,
    lora,
  };

  // A quantized weight stays so, unless it starts afresh. The loss stays while the model predicts the same things.
  const names = new Set(networkOf(plain).weights.map(({ name }) => name));
  const packed = old?.packed && filterEntries(old.packed, (_, name) => names.has(name) && !isReset(name));
  const samePurpose = sameValue([plain.targets, plain.heads], [old?.targets, old?.heads]) && !options.arch;
  const definition = { ...plain, packed, objectives: samePurpose ? old?.objectives : undefined };
  const { weights } = networkOf(definition);
  const isPartOfReset = (tensor: string): boolean =>
    Object.keys(old?.packed ?? {}).some((name) => isReset(name) && tensor.startsWith(`${name}.`));
  const offered = source && filterEntries(source.tensors, (_, name) => !isPartOfReset(name));
  const layout =
    options.layout ?? (source?.marked ? likelyLayout(weights, source.tensors, source.marked) : 'pipe');
  const expected = weights.map((spec) => ({ ...spec, shape: shapeIn(layout, spec) }));
  return { definition, layout, inherited: offered ? inherited(expected, offered, options) : [] };
}

async function sourceOf(
  { options: { from, weights, rename }, writers }: PipelineNode<Options>,
  plan: Plan,
  step?: Step,
): Promise<Source | undefined> {
  if (from) {
    const definition = await definitionOf(plan, from, step);
    return (
      definition && {
        definition,
        tensors: Object.fromEntries(networkOf(definition).weights.map((spec) => [spec.name, spec])),
      }
    );
  }
  const written = await Promise.all(writers.map((id) => plan.result({ id })));
  if (!weights || !written.every(isDone) || !existsSync(weights.absolute)) return undefined;
  const beside = definitionBeside(weights);
  const header = within(['weights'], () => readHeader(weights.absolute, weights.text));
  return {
    tensors: underOwnNames(header.tensors, rename),
    marked: layoutMarked(header),
    definition:
      beside && within(['weights'], () => decodeDefinition(readFileSync(beside.absolute), beside.text)),
  };
}

/** Nothing while its data or its source is unknown. */
async function designOf(node: PipelineNode<Options>, plan: Plan, from?: Step): Promise<Design | undefined> {
  const { options } = node;
  const datasets = await Promise.all((options.data ?? []).map((link) => dataFacts(plan, link)));
  const heads = Object.entries(options.heads ?? {}).flatMap(([name, head]) =>
    head.data ? [[name, head.data] as const] : [],
  );
  const headData = await Promise.all(
    heads.map(async ([name, link]) => [name, await dataFacts(plan, link)] as const),
  );
  const source = await sourceOf(node, plan, from);
  const isKnown =
    datasets.every(Boolean) &&
    headData.every(([, facts]) => facts) &&
    (source || !(options.from || options.weights));
  return isKnown ? design(options, datasets as DataFacts[], Object.fromEntries(headData), source) : undefined;
}

type Building = Definition & {
  fresh: string[];
  seed?: number;
  layout?: Layout;
  rename?: Record<string, string>;
};

function readFile(path: string, { layout, rename }: Building, wanted: readonly WeightSpec[]): NdArrays {
  const tensors = underOwnNames(decodeSafetensors(readFileSync(path)).tensors, rename);
  const entries = wanted.map((spec) => {
    const tensor = tensors[spec.name];
    const stray = tensor.values.find((value: number) => !Number.isFinite(value));
    if (stray !== undefined)
      throw new UserError(
        `${spec.name} holds ${stray}. Use another checkpoint, or list it under \`reset\`.`,
        ['weights'],
      );
    return [spec.name, layout === 'pytorch' ? fromPyTorch(tensor, spec) : tensor];
  });
  return Object.fromEntries(entries);
}

export const buildModel = defineNode<Options, Building>({
  type: 'buildModel',
  version: 1,
  description: "Makes a model, with fresh weights or with another's. Reports `parameters`.",
  offers: 'model',
  runsIn: 'worker',
  seeded: true,
  options: shape.superRefine(checkSources, { when: ({ issues }) => issues.length === 0 }),

  outline: async (node, plan) =>
    modelOutline((await designOf(node, plan))?.definition, { parameters: undefined }),

  async plan(node, planner) {
    const { from, weights, rename } = node.options;
    const source = from && (await planner.result(from));
    const data = findLinks(node.options, 'node').filter(({ link }) => link.expects === 'data');
    const needs = [
      ...(await Promise.all(data.map(({ link }) => planner.result(link)))),
      ...(source ? [source] : []),
    ];
    return planner.step({
      needs,
      async task() {
        const made = await designOf(node, planner, source);
        if (!made) return undefined;
        const fresh = networkOf(made.definition)
          .weights.map(({ name }) => name)
          .filter((name) => !made.inherited.includes(name));
        return {
          options: {
            ...made.definition,
            fresh,
            seed: fresh.length > 0 ? node.seed : undefined,
            layout: weights && made.layout,
            rename,
          },
          inputs: source && { weights: { step: source, output: 'weights' } },
          files: weights && { weights },
          explain: ({ name, inNode }) => (name === 'fresh' ? inNode('reset', 'drop') : undefined),
        };
      },
    });
  },

  async run(job) {
    const { fresh, seed = 0, layout: _, rename: __, ...definition } = job.options;
    const specs = networkOf(definition).weights;
    const kept = specs.filter(({ name }) => !fresh.includes(name));
    const fromFile = job.files.weights ? readFile(job.files.weights, job.options, kept) : {};
    const source = job.inputs.weights ? readTensors(job, 'weights') : fromFile;
    const weights = specs.map((spec) => [
      spec.name,
      fresh.includes(spec.name) ? freshWeight(spec, seed) : source[spec.name],
    ]);
    return {
      outputs: await job.write(modelFiles(Object.fromEntries(weights), definition)),
      metrics: { parameters: parameterCount(specs) },
    };
  },
});
