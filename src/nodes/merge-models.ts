import * as z from 'zod';
import { mapValues } from '../common/collections.ts';
import { UserError, within } from '../common/errors.ts';
import { counted } from '../common/format.ts';
import { isPlainObject, sameValue } from '../common/identity.ts';
import { metricLink, nodeLink } from '../common/links.ts';
import { complain, count, direction } from '../common/schema.ts';
import type { Plan, Step } from '../engine/node-type.ts';
import type { Definition } from '../models/definition.ts';
import { networkOf } from '../models/network.ts';
import { countForKey, parameterCount } from '../models/weights.ts';
import { floats } from '../tensors/arrays.ts';
import { defineNode } from './define.ts';
import { checkRanking, epochsOf, scoredOutput } from './shared/ranking.ts';
import { modelFiles, readNetwork, readTensors } from './shared/running.ts';
import { checkHasEma, definitionOf, modelOutline } from './shared/upstream.ts';

const shape = z.strictObject({
  models: z
    .array(nodeLink('model'))
    .min(2)
    .optional()
    .describe('Models of one structure. They are averaged.'),
  lambda: z.number().optional().describe('For two models: λA + (1 − λ)B.'),
  model: nodeLink('model').optional().describe('Instead, a trainEpoch node whose epochs are averaged.'),
  last: count.optional().describe('Its last so many epochs.'),
  best: count.optional().describe('Its best so many, by `metric`.'),
  metric: metricLink()
    .optional()
    .describe('The metric that `best` ranks the epochs by, such as `valid.accuracy`.'),
  mode: direction
    .optional()
    .describe('Whether a higher or a lower `metric` is better. pipe knows this for its own metrics.'),
  useEma: z.boolean().default(false).describe('Merges the moving averages of the weights.'),
});

type Options = z.output<typeof shape>;

function checkForm(
  { models, lambda, model, last, best, metric, mode }: Options,
  context: z.RefinementCtx,
): void {
  if (!models === !model) complain(context, 'Give either `models`, or `model` with `last` or `best`.');
  else if (lambda !== undefined && models?.length !== 2)
    complain(context, 'goes with exactly two `models`.', ['lambda']);
  else if (models && (last || best || metric || mode))
    complain(
      context,
      '`last`, `best`, `metric` and `mode` go with `model`, not with `models`.',
      ['models'],
      true,
    );
  else if (model && !last === !best) complain(context, 'Give either `last` or `best`.');
  else if (!best !== !metric)
    complain(context, '`best` and `metric` go together.', [best ? 'best' : 'metric'], true);
}

/** Options of an architecture that do not change what a trained model computes. */
const TRAINING_ONLY = ['dropout', 'attentionDropout', 'rate', 'momentum', 'zeroInitResidual'];

function withoutTrainingOptions(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutTrainingOptions);
  // A plugin's version is a hash. What its options do is not known.
  if (!isPlainObject(value) || typeof value.version === 'string') return value;
  return mapValues(value, (item, name) =>
    TRAINING_ONLY.includes(name) ? undefined : withoutTrainingOptions(item),
  );
}

/** Blending is only meaningful where each weight means the same thing in every model. */
function checkAlike([first, ...others]: readonly Definition[]): void {
  const aspects: Record<string, (definition: Definition) => unknown> = {
    'other weights': (definition) =>
      Object.fromEntries(networkOf(definition).weights.map(({ name, shape: size }) => [name, size])),
    'other inputs, classes or tokens': ({ inputs, normalize, targets, outputScale, heads }) => [
      inputs,
      outputScale,
      normalize,
      targets,
      heads,
    ],
    'another architecture': ({ arch, lora }) => withoutTrainingOptions([arch, lora]),
  };
  if ([first, ...others].some(({ packed = {} }) => Object.keys(packed).length > 0))
    throw new UserError('Quantized models cannot be merged. Merge first, then quantize.');
  for (const [index, other] of others.entries()) {
    const problem = Object.keys(aspects).find(
      (name) => !sameValue(aspects[name](first), aspects[name](other)),
    );
    if (problem)
      throw new UserError(`This model has ${problem} than the first. Build all of them from one model.`, [
        index + 1,
      ]);
  }
}

async function sourcesOf(given: Options, plan: Plan): Promise<{ needs: Step[]; chosen(): Promise<Step[]> }> {
  if (!given.model) {
    const steps = await Promise.all((given.models ?? []).map((link) => plan.result(link)));
    return { needs: steps, chosen: async () => steps };
  }
  const { needs, best } = await epochsOf({ ...given, model: given.model }, plan);
  const wanted = given.best ?? given.last ?? 0;
  return {
    needs,
    async chosen() {
      const all = await best();
      if (all.length < wanted)
        throw new UserError(`There are only ${counted(all.length, 'epoch')} to average.`, [
          given.best ? 'best' : 'last',
        ]);
      return all
        .slice(0, wanted)
        .sort((a, b) => a.epoch - b.epoch)
        .map(({ step }) => step);
    },
  };
}

export const mergeModels = defineNode<Options, { shares: number[]; parameters?: number }>({
  type: 'mergeModels',
  version: 1,
  description:
    "Blends several models' weights. The definition is the first one's. Reports `parameters` and `bytes`.",
  offers: 'model',
  runsIn: 'worker',
  options: shape.superRefine(checkForm, { when: ({ issues }) => issues.length === 0 }),

  async outline({ options: given }, plan) {
    const links = given.model ? [given.model] : (given.models ?? []);
    if (given.model) await checkRanking({ ...given, model: given.model }, plan);
    const series = plan.node(links[0].id);
    const epochs = series.type.epochs?.(series.options) ?? Number.POSITIVE_INFINITY;
    if ((given.best ?? given.last ?? 0) > epochs)
      throw new UserError(`${series.name} has only ${counted(epochs, 'epoch')}.`, [
        given.best ? 'best' : 'last',
      ]);
    for (const link of given.useEma ? links : []) await checkHasEma(plan, link);
    const definitions = await Promise.all(links.map((link) => definitionOf(plan, link)));
    if (definitions.every(Boolean))
      within([given.model ? 'model' : 'models'], () => checkAlike(definitions as Definition[]));
    return modelOutline(definitions[0], { parameters: 'min', bytes: 'min' });
  },

  async plan({ options: given }, planner) {
    const { needs, chosen } = await sourcesOf(given, planner);
    const output = given.useEma
      ? 'ema'
      : given.model
        ? scoredOutput({ ...given, model: given.model }, planner)
        : 'weights';
    return planner.step({
      needs,
      async action() {
        const steps = await chosen();
        const inputs = steps.flatMap((step, index) => [
          [`weights${index}`, { step, output }],
          [`definition${index}`, { step, output: 'definition' }],
        ]);
        const definition = await definitionOf(planner, steps[0].node, steps[0]);
        return {
          options: {
            parameters: definition && countForKey(networkOf(definition).weights),
            shares:
              given.lambda === undefined
                ? steps.map(() => 1 / steps.length)
                : [given.lambda, 1 - given.lambda],
          },
          inputs: Object.fromEntries(inputs),
          explain: ({ inNode }) => inNode('lambda', 'models', 'last', 'best'),
        };
      },
    });
  },

  async run(step) {
    const { shares } = step.options;
    const networks = shares.map((_, index) => readNetwork(step, `definition${index}`));
    within(['models'], () => checkAlike(networks.map(({ definition }) => definition)));
    // Summed in double precision, so that a weight on which all the models agree keeps its bytes.
    const first = readTensors(step, 'weights0');
    const totals = mapValues(first, ({ values }) => new Float64Array(values.length));
    for (const [index, share] of shares.entries()) {
      for (const [name, { values }] of Object.entries(
        index === 0 ? first : readTensors(step, `weights${index}`),
      )) {
        const total = totals[name];
        for (let at = 0; at < total.length; at++) total[at] += share * values[at];
      }
    }
    const outputs = await step.write(
      modelFiles(
        mapValues(first, ({ shape: size }, name) => floats(size, totals[name])),
        networks[0].definition,
      ),
    );
    return {
      outputs,
      metrics: { parameters: parameterCount(networks[0].weights), bytes: outputs.weights.size },
    };
  },
});
