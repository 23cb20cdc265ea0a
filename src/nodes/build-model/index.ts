import { mapValues } from '../../common/collections.ts';
import { counted, listed } from '../../common/format.ts';
import { digestOf } from '../../common/identity.ts';
import { findLinks } from '../../common/links.ts';
import { type Column, type Columns, type DataFacts, hasOwnIds } from '../../data/columns.ts';
import type { PipelineNode, Plan, Step } from '../../engine/node-type.ts';
import { note } from '../../engine/reasons.ts';
import { LEAST_BYTES_IN_PARTS } from '../../engine/store/parts.ts';
import { inPipeLayout, renameTensors } from '../../models/checkpoints/imported.ts';
import type { Layout } from '../../models/checkpoints/layout.ts';
import type { Definition } from '../../models/definition.ts';
import { networkOf } from '../../models/network.ts';
import { underOwnNames } from '../../models/pretrained/names.ts';
import { countForKey, freshWeight, parameterCount } from '../../models/weights.ts';
import { deferred } from '../../tensors/arrays.ts';
import { bytesFor, checkMemory } from '../../tensors/memory.ts';
import { defineNode } from '../define.ts';
import { modelFiles, notifier, storedTensors } from '../shared/running.ts';
import { dataFacts, definitionOf, modelOutline } from '../shared/upstream.ts';
import { weightsName } from '../train-epoch/objectives.ts';
import { type Design, design } from './design.ts';
import { checkClassesListed, checkSameClasses, checkVocabulary } from './meanings.ts';
import { buildOptions, type Options } from './options.ts';
import { openFiles, sourceOf } from './source.ts';

/** Nothing while its data or its source is unknown. */
async function designOf(node: PipelineNode<Options>, plan: Plan, from?: Step): Promise<Design | undefined> {
  const { options } = node;
  const data: Record<string, DataFacts | undefined> = {};
  for (const { link } of findLinks(options, 'node'))
    if (link.expects === 'data') data[link.id] = await dataFacts(plan, link);
  const source = await sourceOf(node, plan, from);
  if (Object.values(data).includes(undefined) || (!source && (options.from || options.weights)))
    return undefined;
  const made = design(options, data as Record<string, DataFacts>, source);
  if (source?.definition) checkSameClasses(made, source.definition);
  else if (source) {
    checkClassesListed(options, plan, made);
    checkVocabulary(options, made);
  }
  return made;
}

/** A pretrained tokenizer has megabytes, which every run would read again from the step's record. */
function forKey<Given extends Column | undefined>(column: Given): Given {
  return hasOwnIds(column) ? { ...column, tokenizer: digestOf(column.tokenizer) } : column;
}

type Building = Definition & {
  fresh: string[];
  parameters?: number;
  seed?: number;
  layout?: Layout;
  rename?: Record<string, string>;
};

export const buildModel = defineNode<Options, Building, Columns>({
  type: 'buildModel',
  description: "Makes a model, with fresh weights or with another's. Reports `parameters`.",
  offers: 'model',
  runsIn: 'worker',
  isLight: true,
  seeded: true,
  options: buildOptions,

  outline: async (node, plan) =>
    modelOutline((await designOf(node, plan))?.definition, { parameters: undefined }),

  async forecast(node, plan) {
    const definition = await definitionOf(plan, node);
    if (!definition) return undefined;
    const specs = networkOf(definition).weights;
    // A large model shares the tensors that it takes from another node.
    const isShared = node.options.from && bytesFor(specs) >= LEAST_BYTES_IN_PARTS;
    const shared = (isShared && (await designOf(node, plan))?.inherited) || [];
    return { bytes: { weights: bytesFor(specs.filter(({ name }) => !shared.includes(name))) } };
  },

  async action(node, stepOf, plan) {
    const { from, fromModel, weights, rename } = node.options;
    const source = from && stepOf(from);
    const made = await designOf(node, plan, source);
    if (!made) return undefined;
    const specs = networkOf(made.definition).weights;
    const fresh = specs.map(({ name }) => name).filter((name) => !made.inherited.includes(name));
    const { inputs, targets } = made.definition;
    return {
      details: { inputs, targets },
      options: {
        ...made.definition,
        inputs: mapValues(inputs, forKey),
        targets: forKey(targets),
        fresh,
        parameters: countForKey(specs),
        seed: fresh.length > 0 ? node.seed : undefined,
        layout: weights && made.layout,
        rename,
      },
      inputs: source && { weights: { step: source, output: fromModel ? weightsName(fromModel) : 'weights' } },
      files: made.source?.files,
      explain({ name, inNode }) {
        if (name === 'parameters') return [note('its parameter count changed')];
        return name === 'fresh' ? inNode('reset', 'drop') : undefined;
      },
    };
  },

  async run(step) {
    const { fresh, seed = 0, layout, rename, parameters: _, ...keyed } = step.options;
    const definition = { ...keyed, ...step.details };
    const specs = networkOf(definition).weights;
    const work = `Building a model of ${counted(parameterCount(specs), 'parameter')}`;
    // It is written tensor by tensor, but a model that no step could load would only fill the disk.
    checkMemory(bytesFor(specs), work, 'Make it smaller, or use a machine with more.');
    const kept = specs.filter(({ name }) => !fresh.includes(name));
    const offered = step.inputs.weights
      ? storedTensors(step, 'weights')
      : renameTensors(openFiles(step.files), rename);
    const named = underOwnNames(definition, offered);
    const source = step.inputs.weights ? named : inPipeLayout(named, kept, layout);
    const lost = specs.filter(({ name, part }) => part !== 'added' && fresh.includes(name));
    if (definition.upstream && lost.length > 0)
      notifier(step)(`These weights start fresh: ${listed(lost.map(({ name }) => name))}.`);
    const weights = specs.map((spec) => [
      spec.name,
      fresh.includes(spec.name) ? deferred(spec, () => freshWeight(spec, seed)) : source[spec.name],
    ]);
    return {
      outputs: await step.write(modelFiles(Object.fromEntries(weights), definition)),
      metrics: { parameters: parameterCount(specs) },
    };
  },
});
